/* What has been learned, as the text of a policy and as JSON. */
#include "policy/options.h"
#include "review/learn.h"
#include "util/clock.h"
#include "util/path.h"
#include "util/text.h"

#define RUNS_NAMED 5
/* With more programs than this, those of one folder share a line. */
#define LINES_MAX 12
#define LINE_BYTES 84

/* Time varies with the machine and its load far more than memory does. */
static const struct headroom {
    enum limit limit;
    uint64_t percent;
    uint64_t least;
    uint64_t unit; /* the limit is rounded up to a multiple, or to a coarser one if it is large */
    const char *measure;
} headrooms[] = {
    {LIMIT_MEMORY, 150, 64 * MIB, 16 * MIB, "at the peak"},
    /* With no cgroup to count them, threads that live between two samples have to fit in the least.
     */
    {LIMIT_PIDS, 200, 256, 8, "processes and threads at once"},
    {LIMIT_CPU_TIME, 300, 10 * USEC_PER_SEC, 5 * USEC_PER_SEC, "of CPU"},
    {LIMIT_TIMEOUT, 300, 30 * USEC_PER_SEC, 15 * USEC_PER_SEC, "by the clock"},
};

static struct unit_text learned_limit(const struct lesson *lesson, const struct headroom *headroom)
{
    uint64_t value = MAX(lesson->peaks[headroom->limit] * headroom->percent / 100, headroom->least);
    uint64_t unit = headroom->unit;

    while (unit * 32 < value)
        unit *= 4;
    value = (value + unit - 1) / unit * unit;
    if (headroom->limit == LIMIT_PIDS)
        return count_format(value);
    return headroom->limit == LIMIT_MEMORY ? size_format_exactly(value)
                                           : duration_format_exactly(value);
}

/* A private folder is memory, so it need be no smaller than that. NULL if the default will do. */
static const char *learned_tmp_size(const struct lesson *lesson, struct unit_text *size)
{
    struct options defaults;

    options_init(&defaults);
    *size = learned_limit(lesson, headrooms);
    return lesson->peaks[LIMIT_MEMORY] * headrooms->percent / 100 > defaults.tmp_bytes ? size->text
                                                                                       : NULL;
}

static size_t folder_length(const char *pattern)
{
    return (size_t)(path_base(pattern) - pattern);
}

static int compare_programs(const void *first, const void *second)
{
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    int order = strncmp(a, b, MIN(folder_length(a), folder_length(b)));

    if (order == 0)
        order = (folder_length(a) > folder_length(b)) - (folder_length(a) < folder_length(b));
    return order != 0 ? order : strcmp(a, b);
}

/* A list with a run's programs missing would deny them. */
static size_t sort_programs(struct lesson *lesson)
{
    if (lesson->untraced || lesson->programs.count == 0)
        return 0;
    qsort(lesson->programs.items, lesson->programs.count, sizeof(char *), compare_programs);
    return lesson->programs.count;
}

/* Appends a line for the first of the programs and those that can share it. Returns how many. */
static size_t add_programs(struct buffer *out, char *const *programs, size_t most)
{
    size_t folder = folder_length(*programs), length = strlen(*programs), count = 1;

    for (; count < most && folder_length(programs[count]) == folder; count++) {
        length += strlen(programs[count]) - folder + 1;
        if (length > LINE_BYTES || strncmp(*programs, programs[count], folder) != 0)
            break;
    }
    buffer_printf(out, "allow-exec = %.*s%s", (int)folder, *programs, count > 1 ? "{" : "");
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s", i > 0 ? "," : "", programs[i] + folder);
    buffer_add_text(out, count > 1 ? "}\n" : "\n");
    return count;
}

static void add_comments(struct buffer *out, const char *lead, const struct strings *lines,
                         size_t most)
{
    for (size_t i = 0; i < MIN(lines->count, most); i++) {
        buffer_add_text(out, lead);
        text_escape(out, lines->items[i], strlen(lines->items[i]), ESCAPE_ALL_CONTROLS);
        buffer_add_text(out, "\n");
    }
    if (lines->count > most)
        buffer_printf(out, "%s%zu more.\n", lead, lines->count - most);
}

void lesson_write(struct lesson *lesson, struct buffer *out)
{
    size_t count = sort_programs(lesson);

    buffer_add_text(out,
                    "# Learned from what follows. It allows all that they did, so review it.\n");
    add_comments(out, "#   ", &lesson->runs, RUNS_NAMED);
    add_comments(out, "# Note: ", &lesson->caveats, LINES_MAX);
    buffer_add_text(out, "[job]\n");
    for (const struct headroom *room = headrooms;
         lesson->measured && room < headrooms + ARRAY_SIZE(headrooms); room++) {
        char setting[64];

        text_format(setting, sizeof(setting), "%s = %s", limit_name(room->limit),
                    learned_limit(lesson, room).text);
        buffer_printf(out, "%-20s # seen: %s %s\n", setting,
                      limit_format(room->limit, lesson->peaks[room->limit]).text, room->measure);
    }
    if (count > 0)
        buffer_add_text(out,
                        "\n# The programs that ran, by their real files. Any other is denied.\n");
    for (size_t i = 0; i < count;)
        i += add_programs(out, lesson->programs.items + i, count > LINES_MAX ? count - i : 1);
    if (lesson->tools.count > 0)
        buffer_add_text(out, "\n# The tools that were called. Any other is denied.\n");
    for (size_t i = 0; i < lesson->tools.count; i++)
        buffer_printf(out, "allow-tool = %s\n", lesson->tools.items[i]);
    if (lesson->fenced && lesson->measured)
        fence_write(&lesson->fence, learned_tmp_size(lesson, &(struct unit_text){0}), out);
}

json_t *lesson_json(struct lesson *lesson)
{
    size_t count = sort_programs(lesson);
    json_t *object = json_object();

    for (const struct headroom *room = headrooms;
         lesson->measured && room < headrooms + ARRAY_SIZE(headrooms); room++)
        json_object_set_new(object, limit_name(room->limit),
                            json_string(learned_limit(lesson, room).text));
    if (count > 0)
        json_object_set_new(object, "allow-exec", json_texts(lesson->programs.items, count));
    if (lesson->tools.count > 0)
        json_object_set_new(object, "allow-tool",
                            json_texts(lesson->tools.items, lesson->tools.count));
    if (lesson->fenced && lesson->measured)
        fence_put_json(&lesson->fence, learned_tmp_size(lesson, &(struct unit_text){0}), object);
    json_object_set_new(object, "notes", json_texts(lesson->caveats.items, lesson->caveats.count));
    return object;
}
