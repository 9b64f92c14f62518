#include "record/store.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/random.h>

#include "record/database.h"
#include "util/text.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static int default_location(struct buffer *path, struct error *error)
{
    const char *state = variable("XDG_STATE_HOME");
    const char *home = variable("HOME");

    if (geteuid() == 0) {
        buffer_add_text(path, "/var/lib/halter");
        return 0;
    }
    if (state && *state == '/') {
        buffer_printf(path, "%s/halter", state);
        return 0;
    }

    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (!home && !user)
        return error_set(error, -ENOENT,
                         "there is no home folder for records; set HALTER_STATE_DIR");
    buffer_printf(path, "%s/.local/state/halter", home ? home : user->pw_dir);
    return 0;
}

int store_locate(struct store *store, struct error *error)
{
    cleanup_buffer struct buffer path = {0};
    const char *chosen = variable("HALTER_STATE_DIR");
    int r = chosen ? 0 : default_location(&path, error);

    store->path[0] = '\0';
    if (r < 0)
        return r;
    if (chosen && *chosen != '/') {
        cleanup_free char *here = getcwd(NULL, 0);

        if (!here)
            return error_errno(error, "cannot find the folder that HALTER_STATE_DIR starts from");
        buffer_printf(&path, "%s/", here);
    }
    buffer_add_text(&path, chosen ? chosen : "");
    if (path.failed || path.length >= sizeof(store->path))
        return error_set(error, -ENAMETOOLONG, "the path of the folder for records is too long");
    memcpy(store->path, buffer_text(&path), path.length + 1);
    return 0;
}

void store_record_path(const struct store *store, const char *id, char path[PATH_MAX])
{
    text_format(path, PATH_MAX, "%s/%s" RECORD_SUFFIX, store->path, id);
}

void store_sync(const struct store *store, const char *id)
{
    char path[PATH_MAX];

    store_record_path(store, id, path);

    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    cleanup_close int folder_fd = open(store->path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0 && fdatasync(fd) == 0 && folder_fd >= 0)
        fdatasync(folder_fd);
}

int store_new_id(const struct store *store, char id[JOB_ID_SIZE], struct error *error)
{
    unsigned char random[JOB_ID_LENGTH];
    char path[PATH_MAX];

    do {
        if (getrandom(random, sizeof(random), 0) != sizeof(random))
            return error_errno(error, "cannot make an id for the job");
        for (size_t i = 0; i < JOB_ID_LENGTH; i++)
            id[i] = JOB_ID_ALPHABET[random[i] % (sizeof(JOB_ID_ALPHABET) - 1)];
        id[JOB_ID_LENGTH] = '\0';
        store_record_path(store, id, path);
    } while (access(path, F_OK) == 0);
    return 0;
}

int store_list(const struct store *store, bool all, struct strings *ids, struct error *error)
{
    char path[PATH_MAX], id[JOB_ID_SIZE];

    text_format(path, sizeof(path), "%s%s", store->path, all ? "" : "/live");

    cleanup_closedir DIR *dir = opendir(path);
    if (!dir)
        return errno == ENOENT ? 0 : error_errno(error, "cannot read the folder %s", path);
    for (struct dirent *entry; (entry = readdir(dir));) {
        if (!job_id_starts(entry->d_name) ||
            !text_equal(entry->d_name + JOB_ID_LENGTH, all ? RECORD_SUFFIX : ""))
            continue;
        text_format(id, sizeof(id), "%s", entry->d_name);
        if (strings_add(ids, id) < 0)
            return error_memory(error);
    }
    return 0;
}

int store_open(const struct store *store, const char *id, struct record **record,
               struct error *error)
{
    char path[PATH_MAX];

    store_record_path(store, id, path);
    return record_open(record, path, error);
}
