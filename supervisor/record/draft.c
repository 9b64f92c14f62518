#include "record/draft.h"

#include <pthread.h>

#include "record/database.h"
#include "util/library.h"

struct record_draft {
    pthread_t thread;
    bool has_thread;
    sqlite3 *db;
    int outcome;
    struct error error;
    char path[];
};

static void *make(void *argument)
{
    struct record_draft *draft = argument;
    int r = library_load("libsqlite3", &draft->error);

    if (r == 0)
        r = library_load("libsodium", &draft->error);
    draft->outcome = r < 0 ? r : database_create(&draft->db, draft->path, &draft->error);
    return NULL;
}

struct record_draft *record_draft_start(const char *path)
{
    size_t size = strlen(path) + 1;
    struct record_draft *draft = calloc(1, sizeof(*draft) + size);

    if (draft) {
        memcpy(draft->path, path, size);
        draft->has_thread = pthread_create(&draft->thread, NULL, make, draft) == 0;
    }
    return draft;
}

int record_draft_finish(struct record_draft *draft, sqlite3 **db, struct error *error)
{
    cleanup_free struct record_draft *owned = draft;

    if (!owned)
        return error_memory(error);
    if (owned->has_thread)
        pthread_join(owned->thread, NULL);
    else
        make(owned);
    *db = owned->db;
    if (owned->outcome < 0)
        *error = owned->error;
    return owned->outcome;
}

void record_draft_discard(struct record_draft *draft)
{
    sqlite3 *db;
    struct error ignored;

    if (record_draft_finish(draft, &db, &ignored) == 0)
        database_discard(&db);
}
