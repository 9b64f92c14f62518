/* Cleaning up after a supervisor that was killed. */
#include "cgroup/cgroup.h"
#include "job/plan.h"
#include "record/live.h"
#include "record/lost.h"
#include "record/store.h"
#include "util/file.h"
#include "util/ledger.h"

void job_recover(const struct store *store, const char *id, const char *location)
{
    cleanup_buffer struct buffer marked = {0};
    cleanup_close int marker_fd = live_inherit(store, id);
    char path[PATH_MAX];
    struct error ignored;

    if (!location && (marker_fd < 0 || fd_read_all(marker_fd, &marked) < 0))
        return;

    cleanup_strings struct strings remarks = {0};
    int r = ledger_is_in(&marked) ? release_undo(id, marker_fd, true, &remarks)
                                  : cgroup_destroy(id, location ? location : buffer_text(&marked));

    if (marker_fd < 0)
        return;
    /* If this fails the record still reads as lost, since its marker is not held. */
    store_record_path(store, id, path);
    record_mark_lost(path, &ignored);
    /* A cgroup that would not go keeps its marker, for the next command to try again. */
    if (r == 0)
        live_release(store, id, &marker_fd);
}

void jobs_recover(const struct store *store)
{
    cleanup_strings struct strings ids = {0};
    struct error ignored;

    if (store->path[0])
        store_list(store, false, &ids, &ignored);

    cleanup_close int folder_fd = ids.count > 0 ? live_open_folder(store) : -1;

    for (size_t i = 0; i < ids.count; i++)
        if (!live_is_present(folder_fd, ids.items[i]))
            job_recover(store, ids.items[i], NULL);
}
