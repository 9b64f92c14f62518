#include "record/draft.h"

#include "record/database.h"
#include "util/errand.h"
#include "util/library.h"

struct record_draft {
    struct errand errand;
    sqlite3 *db;
    char path[];
};

static int make(void *argument, struct error *error)
{
    struct record_draft *draft = argument;
    int r = library_load("libsqlite3", error);

    return r < 0 ? r : database_create(&draft->db, draft->path, error);
}

struct record_draft *record_draft_start(const char *path)
{
    size_t size = strlen(path) + 1;
    struct record_draft *draft = calloc(1, sizeof(*draft) + size);

    if (draft) {
        memcpy(draft->path, path, size);
        errand_start(&draft->errand, make, draft);
    }
    return draft;
}

int record_draft_finish(struct record_draft *draft, sqlite3 **db, struct error *error)
{
    if (!draft)
        return error_memory(error);

    int r = errand_finish(&draft->errand, error);

    *db = draft->db;
    free(draft);
    return r;
}

void record_draft_discard(struct record_draft *draft)
{
    sqlite3 *db = NULL;
    struct error ignored;

    if (record_draft_finish(draft, &db, &ignored) == 0)
        database_discard(&db);
}
