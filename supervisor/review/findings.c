/* What a job wrote, deleted and reached, and what of that deserves a look. */
#include "record/revive.h"
#include "record/script.h"
#include "review/acts.h"
#include "review/overview.h"
#include "review/sensitive.h"
#include "util/path.h"
#include "util/text.h"

#define PLACES_MAX 4096
/* How many folders a place is below the job's folder or home; and below the root. */
#define PLACE_DEPTH 1
#define ROOT_PLACE_DEPTH 3

/* A subject's value has a bit for each act that it has had, and above those these. */
#define SEEN_REFUSED(act) (1U << (ACT_COUNT + (act)))
#define SEEN_STARTUP (1U << 2 * ACT_COUNT)
#define SEEN_RUN_AFTER_WRITE (SEEN_STARTUP << 1)

struct findings {
    struct overview *overview;
    struct intern_table subjects;
    struct buffer cwd, home;
    json_t *written_places, *deleted_places; /* folders, each with a count and its first file */
};

static bool is_new(struct intern_entry *subject, unsigned flag)
{
    bool fresh = !(subject->value & flag);

    subject->value |= flag;
    return fresh;
}

static bool is_deed(const struct stored_event *event)
{
    return !event->error && !event->unconfirmed;
}

static void note(struct findings *findings, enum section section, const struct stored_event *event,
                 const char *deed, const char *path, const char *remark)
{
    json_t *item =
        overview_add(findings->overview, section, event, "%s (pid %d) %s %s%s%s%s",
                     event->actor.comm, event->actor.pid, deed, path, remark,
                     event->error ? ": " : "", event->error ? errno_name(event->error).text : "");

    if (item)
        json_object_set_new(item, "path", json_text(path));
}

static size_t place_length(const struct findings *findings, const char *path)
{
    const char *rest = findings->cwd.length > 1 ? path_within(path, findings->cwd.data) : NULL;

    if (!rest && findings->home.length > 1)
        rest = path_within(path, findings->home.data);

    const char *end = rest ? rest : path;

    for (int depth = rest ? PLACE_DEPTH : ROOT_PLACE_DEPTH; depth > 0 && *end; depth--)
        end = strchr(end + 1, '/') ? strchr(end + 1, '/') : end;
    return (size_t)(end - path);
}

static int add_file(struct findings *findings, enum section section, json_t *places,
                    const char *path, const struct stored_event *event)
{
    cleanup_json json_t *name = json_bytes(path, place_length(findings, path));
    json_t *item = overview_add(findings->overview, section, event, "%s", path);
    json_t *place = name ? json_object_get(places, json_string_value(name)) : NULL;

    if (item)
        json_object_set_new(item, "path", json_text(path));
    if (place)
        return json_integer_set(json_array_get(place, 0),
                                json_integer_value(json_array_get(place, 0)) + 1);
    if (json_object_size(places) == PLACES_MAX)
        return 0;
    return json_object_set_new(places, json_string_value(name),
                               json_pack("[i o O]", 1, json_text(path), name));
}

static bool is_stream(const char *path)
{
    static const char *const starts[] = {"/dev/null", "/dev/tty", "/dev/pts/", "/dev/ptmx",
                                         "/dev/std",  "/dev/fd/", "/dev/zero", "/proc/self/fd/"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (text_after(path, starts[i]))
            return true;
    return false;
}

static int take_change(struct findings *findings, enum act act, const char *path,
                       struct intern_entry *subject, const struct stored_event *event)
{
    bool moved = act == ACT_DELETE && event->kind == EVENT_RENAME;

    if (path_is_startup(path) && (event->error || is_new(subject, SEEN_STARTUP)))
        note(findings, SECTION_STARTUP, event,
             is_deed(event) ? "changed the start-up file" : "tried to change the start-up file",
             path, "");
    /* Under its new name, a file could be read without a word here. */
    if (moved && !event->error && path_holds_credentials(path) &&
        !(subject->value & 1U << ACT_WRITE))
        note(findings, SECTION_CREDENTIALS, event,
             is_deed(event) ? "moved the credentials in" : "tried to move the credentials in", path,
             "");
    if (event->error || moved || is_stream(path))
        return 0;
    return act == ACT_WRITE
               ? add_file(findings, SECTION_WRITTEN, findings->written_places, path, event)
               : add_file(findings, SECTION_DELETED, findings->deleted_places, path, event);
}

static void take_destination(struct findings *findings, const char *destination,
                             const struct stored_event *event)
{
    bool listens = text_equal(json_get_text(event->detail, "call"), "listen");

    overview_add(findings->overview, SECTION_DESTINATIONS, event, "%s%s, by %s%s%s", destination,
                 listens ? " (listening)" : "", event->actor.comm, event->error ? ": " : "",
                 event->error ? errno_name(event->error).text : "");
}

/* The file itself, or a folder that it is in, which only a rename can have written. */
static bool was_written(const struct findings *findings, const char *path)
{
    return acts_cover(&findings->subjects, path, 1U << ACT_WRITE) || text_after(path, "/memfd:");
}

static int check_program(struct findings *findings, const char *path,
                         const struct stored_event *event)
{
    if (!path || !was_written(findings, path))
        return 0;

    struct intern_entry *program = intern_get(&findings->subjects, path, strlen(path));

    if (program && is_new(program, SEEN_RUN_AFTER_WRITE))
        note(findings, SECTION_WRITTEN_AND_RUN, event, is_deed(event) ? "ran" : "tried to run",
             path, ", which the job had written");
    return program ? 0 : -ENOMEM;
}

static int take_run(struct findings *findings, const char *path, const struct stored_event *event)
{
    cleanup_reviver struct reviver reviver = {0};
    cleanup_buffer struct buffer script = {0};
    struct event exec;
    int r = event_revive(&reviver, event, &exec);

    if (r == 0)
        r = check_program(findings, path, event);
    return r < 0 ? r : check_program(findings, exec_handed_script(&exec, &script), event);
}

static int take_act(void *userdata, enum act act, const char *path,
                    const struct stored_event *event)
{
    static const char *const attempts[] = {"could not run", "could not read", "could not write",
                                           "could not delete"};
    struct findings *findings = userdata;
    bool secret = act == ACT_READ && path_holds_credentials(path);

    /* Most reads need no remembering, and libc's look for a name cache is no destination. */
    if (act == ACT_CALL || (act == ACT_READ && !secret && !event->error) ||
        (act == ACT_CONNECT && event->error == ENOENT && text_ends_with(path, "/nscd/socket")))
        return 0;
    if (act == ACT_RUN && take_run(findings, path, event) < 0)
        return -ENOMEM;

    struct intern_entry *subject = intern_get(&findings->subjects, path, strlen(path));

    if (!subject)
        return -ENOMEM;
    if (!is_new(subject, event->error ? SEEN_REFUSED(act) : 1U << act))
        return 0;
    if (secret)
        note(findings, SECTION_CREDENTIALS, event,
             is_deed(event) ? "read the credentials in" : "tried to read the credentials in", path,
             "");
    /* A program that halter denied has its action. */
    if (act == ACT_CONNECT)
        take_destination(findings, path, event);
    else if (event->error && (act != ACT_RUN || event->error != EPERM))
        note(findings, SECTION_DENIALS, event, attempts[act], path, "");
    return act == ACT_WRITE || act == ACT_DELETE ? take_change(findings, act, path, subject, event)
                                                 : 0;
}

static json_t *take_fullest(json_t *places)
{
    json_t *fullest = NULL, *place;
    const char *name;

    json_object_foreach (places, name, place)
        if (json_integer_value(json_array_get(place, 0)) >
            json_integer_value(json_array_get(fullest, 0)))
            fullest = place;
    if (json_incref(fullest))
        json_object_del(places, json_string_value(json_array_get(fullest, 2)));
    return fullest;
}

/* Files that are too many to list give way to the places that they are in. */
static void group_files(struct overview *overview, enum section section, json_t *places)
{
    uint64_t count = overview->counts[section];

    if (count <= overview->size.items)
        return;
    json_array_clear(overview->items[section]);
    for (size_t i = 0; i < overview->size.items && json_object_size(places) > 0; i++) {
        cleanup_json json_t *place = take_fullest(places);
        json_int_t files = json_integer_value(json_array_get(place, 0));
        const char *first = json_string_value(json_array_get(place, 1));
        const char *folder = json_string_value(json_array_get(place, 2));
        json_t *item = files == 1 ? overview_add(overview, section, NULL, "%s", first)
                                  : overview_add(overview, section, NULL, "%jd in %s/, such as %s",
                                                 (intmax_t)files, folder,
                                                 first + MIN(strlen(folder) + 1, strlen(first)));

        json_object_set(item, "path", json_array_get(place, files == 1 ? 1 : 2));
        json_object_set(item, "files", json_array_get(place, 0));
    }
    overview->counts[section] = count;
}

int overview_add_findings(struct overview *overview, struct error *error)
{
    cleanup_json json_t *written = json_object();
    cleanup_json json_t *deleted = json_object();
    struct findings findings = {overview, .written_places = written, .deleted_places = deleted};

    json_get_bytes(overview->job, "cwd", &findings.cwd);
    json_get_bytes(overview->job, "home", &findings.home);

    int r = acts_walk(overview->family->record, take_act, &findings, error);

    group_files(overview, SECTION_WRITTEN, written);
    group_files(overview, SECTION_DELETED, deleted);
    intern_clear(&findings.subjects);
    buffer_free(&findings.cwd);
    buffer_free(&findings.home);
    return r;
}
