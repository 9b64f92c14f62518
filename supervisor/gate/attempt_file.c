/*
 * Opens, deletes and renames. Programs try names that are not there all the time, and rules and
 * reviews must not take those for deeds; so a failure that the file system shows is noted.
 */
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "gate/attempt.h"
#include "util/file.h"
#include "util/text.h"

static void foresee(struct attempt *attempt, bool certain, int error)
{
    if (certain && !attempt->event.error)
        attempt->event.error = error;
}

static int find(struct attempt *attempt, struct lookup *lookup, struct caller *caller,
                const uint64_t arguments[2], unsigned flags)
{
    cleanup_buffer struct buffer name = {0};
    int r = attempt_read_name(attempt, caller, arguments[1], &name);

    if (r < 0 || name.length == 0)
        return r;
    foresee(attempt, !*name.data, ENOENT);
    r = lookup_find(lookup, caller, (int)arguments[0], name.data, flags);
    return attempt_note_lookup(attempt, lookup, r);
}

/* A name that leads nowhere, or to a pipe or a memfd, says more than where it led. */
static const char *keep_path(struct attempt *attempt, size_t slot, struct lookup *lookup)
{
    const char *real = buffer_text(&lookup->real);
    bool as_named = lookup_failure_is_certain(-attempt->event.error) || *real != '/' ||
                    text_after(real, "/memfd:");

    return attempt_keep(attempt, slot, as_named ? &lookup->named : &lookup->real);
}

/* The S_IF... of what was found, or 0. */
static mode_t type_of(const struct lookup *lookup)
{
    struct stat status;

    return lookup->fd >= 0 && !lookup->missing && fstat(lookup->fd, &status) == 0
               ? status.st_mode & S_IFMT
               : 0;
}

static bool is_read_only(const struct lookup *lookup)
{
    struct statvfs mount;

    return lookup->fd >= 0 && fstatvfs(lookup->fd, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

static int read_how(struct caller *caller, const struct call *call, struct open_how *how)
{
    if (call->kind == CALL_OPENAT2)
        return caller_read(caller, call->arguments[2], how, sizeof(*how));
    how->flags =
        call->kind == CALL_CREAT ? O_CREAT | O_WRONLY | O_TRUNC : (uint32_t)call->arguments[2];
    if (how->flags & O_PATH)
        how->flags &= O_PATH | O_NOFOLLOW | O_DIRECTORY;
    return 0;
}

int attempt_read_open(struct attempt *attempt, struct caller *caller, const struct call *call)
{
    cleanup_lookup struct lookup file = LOOKUP_INIT;
    struct open_how how = {0};
    int r = read_how(caller, call, &how);
    bool exclusive = how.flags & O_CREAT && how.flags & O_EXCL;
    unsigned flags = (exclusive || how.flags & O_NOFOLLOW ? 0U : LOOKUP_FOLLOW) |
                     (how.flags & O_CREAT ? LOOKUP_FOLDER : 0U) |
                     (how.resolve & RESOLVE_IN_ROOT ? LOOKUP_IN_ROOT : 0U);

    attempt->event.open.write = how.flags & (O_ACCMODE | O_CREAT | O_TRUNC);
    if (r == 0)
        r = find(attempt, &file, caller, call->arguments, flags);
    if (attempt->event.open.write) {
        mode_t type = type_of(&file);
        bool changes = file.missing || (type == S_IFREG && how.flags & (O_ACCMODE | O_TRUNC));

        foresee(attempt, exclusive && type, EEXIST);
        foresee(attempt, type == S_IFDIR && (how.flags & O_TMPFILE) != O_TMPFILE, EISDIR);
        foresee(attempt, changes && is_read_only(&file), EROFS);
    }
    attempt->event.path = keep_path(attempt, 0, &file);
    return r;
}

int attempt_read_delete(struct attempt *attempt, struct caller *caller, const struct call *call)
{
    cleanup_lookup struct lookup file = LOOKUP_INIT;
    bool of_folder = call->kind == CALL_RMDIR || call->arguments[2] & AT_REMOVEDIR;
    int r = find(attempt, &file, caller, call->arguments, 0);
    mode_t type = type_of(&file);

    foresee(attempt, is_read_only(&file), EROFS);
    foresee(attempt, type && of_folder != (type == S_IFDIR), of_folder ? ENOTDIR : EISDIR);
    attempt->event.path = keep_path(attempt, 0, &file);
    return r;
}

int attempt_read_rename(struct attempt *attempt, struct caller *caller, const struct call *call)
{
    cleanup_lookup struct lookup from = LOOKUP_INIT;
    cleanup_lookup struct lookup to = LOOKUP_INIT;
    uint64_t flags = call->arguments[4];
    int r = find(attempt, &from, caller, call->arguments, 0);

    attempt->event.rename.exchange = flags & RENAME_EXCHANGE;
    if (r == 0)
        r = find(attempt, &to, caller, call->arguments + 2,
                 flags & RENAME_EXCHANGE ? 0 : LOOKUP_FOLDER);
    foresee(attempt, flags & RENAME_NOREPLACE && type_of(&to), EEXIST);
    attempt->event.path = keep_path(attempt, 0, &from);
    attempt->event.rename.to = keep_path(attempt, 1, &to);
    return r;
}
