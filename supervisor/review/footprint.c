#include "review/footprint.h"

#include "review/generalize.h"
#include "util/path.h"
#include "util/text.h"

/* A key's flags have a bit for each act, and its value one for each that failed. */
static bool has(const struct intern_table *keys, const char *key, enum act act, bool failed)
{
    const struct intern_entry *known = intern_find(keys, key, strlen(key));

    return known && (failed ? known->value : known->flags) >> act & 1;
}

static int remember(struct intern_table *keys, const char *key, enum act act, bool failed)
{
    struct intern_entry *entry = intern_get(keys, key, strlen(key));

    if (entry && failed)
        entry->value |= 1U << act;
    else if (entry)
        entry->flags = (unsigned char)(entry->flags | 1U << act);
    return entry ? 0 : -ENOMEM;
}

static int take_act(void *userdata, enum act act, const char *subject,
                    const struct stored_event *event)
{
    struct footprint *footprint = userdata;

    /* By the name that it was called by: the programs of busybox are all one file. */
    if (act == ACT_RUN)
        subject = event->path;
    if (has(&footprint->keys, subject, act, event->error))
        return 0;
    if (remember(&footprint->keys, subject, act, event->error) < 0 ||
        array_reserve(&footprint->imprints, &footprint->capacity, footprint->count + 1,
                      sizeof(struct imprint)) < 0)
        return -ENOMEM;
    footprint->imprints[footprint->count] = (struct imprint){
        act, event->error, strdup(subject), .seq = event->seq, .unconfirmed = event->unconfirmed};
    return footprint->imprints[footprint->count++].subject ? 0 : -ENOMEM;
}

static int add_pattern(struct footprint *footprint, struct imprint *imprint,
                       const struct family *family, const char *cwd)
{
    const char *subject = imprint->subject;
    const char *socket = imprint->act == ACT_CONNECT ? text_after(subject, "unix ") : NULL;
    const char *path = socket ? socket : subject;
    const char *inside = cwd && cwd[0] && cwd[1] ? path_within(path, cwd) : NULL;
    struct path_facts facts = {&family->pids,
                               has(&footprint->keys, subject, ACT_WRITE, false) &&
                                   has(&footprint->keys, subject, ACT_DELETE, false)};
    cleanup_buffer struct buffer relative = {0};
    struct buffer pattern = {0};

    buffer_printf(&relative, "%s%s", inside ? "." : "", inside ? inside : path);
    buffer_add_text(&pattern, socket ? "unix " : "");
    if ((imprint->act == ACT_CONNECT && !socket) || imprint->act == ACT_CALL)
        buffer_add_text(&pattern, subject);
    else
        path_generalize(buffer_text(&relative), &facts, &pattern);
    imprint->pattern = pattern.data;
    return pattern.failed || relative.failed ? -ENOMEM : 0;
}

static int compare_imprints(const void *first, const void *second)
{
    const struct imprint *a = first, *b = second;
    int order = a->act != b->act ? (int)a->act - (int)b->act : strcmp(a->pattern, b->pattern);

    if (order == 0)
        order = a->failed - b->failed;
    return order != 0 ? order : (a->seq > b->seq) - (a->seq < b->seq);
}

int footprint_load(struct footprint *footprint, struct record *record, const json_t *job,
                   struct error *error)
{
    cleanup_family struct family family = {0};
    cleanup_buffer struct buffer folder = {0};
    const char *cwd = json_get_bytes(job, "cwd", &folder);
    int r = family_load(&family, record, job, error);

    if (r == 0)
        r = acts_walk(record, take_act, footprint, error);
    for (size_t i = 0; r == 0 && i < footprint->count; i++)
        if (add_pattern(footprint, &footprint->imprints[i], &family, cwd) < 0)
            r = error_memory(error);
    for (size_t i = 0; r == 0 && i < footprint->count; i++) {
        const struct imprint *imprint = &footprint->imprints[i];

        if (remember(&footprint->keys, imprint->pattern, imprint->act, imprint->failed) < 0)
            r = error_memory(error);
    }
    if (r == 0 && footprint->count > 0)
        qsort(footprint->imprints, footprint->count, sizeof(struct imprint), compare_imprints);
    return r;
}

bool footprint_has(const struct footprint *footprint, const struct imprint *imprint)
{
    return has(&footprint->keys, imprint->subject, imprint->act, imprint->failed) ||
           has(&footprint->keys, imprint->pattern, imprint->act, imprint->failed);
}

void footprint_free(struct footprint *footprint)
{
    for (size_t i = 0; i < footprint->count; i++) {
        free(footprint->imprints[i].subject);
        free(footprint->imprints[i].pattern);
    }
    free(footprint->imprints);
    intern_clear(&footprint->keys);
}
