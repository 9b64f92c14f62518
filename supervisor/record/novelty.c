#include "record/novelty.h"

/* The ways in which a path has been used so far. Each, when refused, is the next bit up. */
#define USE_READ (1U << 0)
#define USE_WRITE (1U << 2)
#define USE_DELETE (1U << 4)
#define USE_RUN (1U << 6)

/* Returns whether that is new for the text. What has been written is a new program when it runs. */
static bool note_use(struct intern_entry *entry, unsigned use)
{
    if (!entry)
        return true;

    unsigned before = entry->flags;

    entry->flags = (unsigned char)((before | use) & ~(use == USE_WRITE ? USE_RUN : 0U));
    return !(before & use);
}

bool event_is_novel(struct recall *texts, const struct event_item *item, struct intern_entry *path,
                    const char *file, struct value detail)
{
    unsigned refused = errno_is_refusal(item->error);

    if (item->kind == EVENT_CONNECT)
        return note_use(recall_get(texts, detail.bytes, detail.length),
                        item->error ? USE_DELETE << refused : USE_READ);
    /* A tool's name comes first in the detail, and has no bare quote in it. */
    if (item->kind == EVENT_TOOL) {
        const char *end =
            memmem(detail.bytes, detail.length, ",\"arguments\":", strlen(",\"arguments\":"));

        return !end ||
               note_use(recall_get(texts, detail.bytes, (size_t)(end - (const char *)detail.bytes)),
                        USE_RUN << refused);
    }
    if (!item->path_size || (item->error && !refused))
        return false;
    if (item->kind == EVENT_OPEN)
        return note_use(path, (item->write ? USE_WRITE : USE_READ) << refused);
    if (item->kind == EVENT_DELETE)
        return note_use(path, USE_DELETE << refused);
    if (item->kind != EVENT_EXEC && item->kind != EVENT_RENAME)
        return false;

    unsigned use = (item->kind == EVENT_EXEC ? USE_RUN : USE_WRITE) << refused;
    bool novel = item->kind == EVENT_RENAME || note_use(path, use);

    if (item->file_size)
        novel |= note_use(recall_get(texts, file, item->file_size - 1), use);
    return novel;
}
