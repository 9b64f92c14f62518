#include "tier/gvisor/guest/start.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "util/file.h"
#include "util/program.h"
#include "util/text.h"

enum {
    TEXT_FOLDER,
    TEXT_SEARCH_PATH,
    TEXT_WORDS
};

int request_read(struct request *request)
{
    cleanup_buffer struct buffer file = {0};
    int r = file_read_all(AT_FDCWD, EXCHANGE "/" EXCHANGE_REQUEST, &file);

    if (r < 0 || file.length < sizeof(request->terms))
        return r < 0 ? r : -EBADMSG;
    memcpy(&request->terms, file.data, sizeof(request->terms));
    for (size_t at = sizeof(request->terms); r == 0 && at < file.length;
         at += strlen(file.data + at) + 1)
        r = strings_add(&request->texts, file.data + at);
    return r == 0 && request->texts.count < TEXT_WORDS + request->terms.word_count ? -EBADMSG : r;
}

static int set_limit(unsigned resource, uint64_t limit)
{
    struct rlimit value;

    if (limit == UINT64_MAX)
        return 0;
    if (getrlimit(resource, &value) < 0)
        return negative_errno();
    value.rlim_cur = value.rlim_max = MIN(limit, value.rlim_max);
    return setrlimit(resource, &value) < 0 ? negative_errno() : 0;
}

static int set_limits(const struct gvisor_terms *terms)
{
    int r = set_limit(RLIMIT_NOFILE, terms->files);

    if (r == 0)
        r = set_limit(RLIMIT_FSIZE, terms->file_bytes);
    if (r == 0)
        r = set_limit(RLIMIT_AS, terms->address_bytes);
    /* Init counts as one. */
    return r < 0 ? r : set_limit(RLIMIT_NPROC, terms->tasks + (terms->tasks != UINT64_MAX));
}

/* To runsc the job's files are root's. This gives the job the ids that it has on the other tiers.
 */
static int take_ids(const struct gvisor_terms *terms)
{
    if (terms->uid == 0)
        return 0;

    int r = unshare(CLONE_NEWUSER) < 0
                ? negative_errno()
                : file_printf(AT_FDCWD, "/proc/self/uid_map", "%u 0 1\n", terms->uid);

    /* Only a later gVisor has this file, and then needs it. */
    file_printf(AT_FDCWD, "/proc/self/setgroups", "deny");
    return r < 0 ? r : file_printf(AT_FDCWD, "/proc/self/gid_map", "%u 0 1\n", terms->gid);
}

static void take_signals(const struct gvisor_terms *terms)
{
    sigset_t none;

    setpgid(0, 0);
    if (terms->terminal)
        tcsetpgrp(STDIN_FILENO, getpid());
    for (int number = 1; number < NSIG; number++)
        if (terms->ignored_signals >> (number - 1) & 1)
            signal(number, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool needs_mending(void)
{
    struct statx status;

    return syscall(SYS_statx, AT_FDCWD, "/", AT_NO_AUTOMOUNT, STATX_TYPE, &status) < 0 &&
           errno == EINVAL;
}

static int make_environment(const struct request *request, struct strings *environment)
{
    cleanup_buffer struct buffer preload = {0};
    bool mends = needs_mending();
    int r = 0;

    buffer_add_text(&preload, "LD_PRELOAD=" EXCHANGE "/" EXCHANGE_MEND);
    for (size_t i = TEXT_WORDS + request->terms.word_count; r == 0 && i < request->texts.count;
         i++) {
        const char *own = mends ? text_after(request->texts.items[i], "LD_PRELOAD=") : NULL;

        if (own)
            buffer_printf(&preload, ":%s", own);
        else
            r = strings_add(environment, request->texts.items[i]);
    }
    if (r == 0 && mends)
        r = preload.failed ? -ENOMEM : strings_add(environment, preload.data);
    return r;
}

/* `words` has a free slot before it, for a script that needs a shell. */
static void execute(char *path, char **words, char **environment)
{
    execve(path, words, environment);
    if (errno != ENOEXEC)
        return;
    words[-1] = "/bin/sh";
    words[0] = path;
    if (file_is_text(path))
        execve(words[-1], words - 1, environment);
    errno = ENOEXEC;
}

static enum tier_news_type fail(enum tier_news_type type, int r)
{
    errno = -r;
    return type;
}

enum tier_news_type request_execute(const struct request *request)
{
    const struct gvisor_terms *terms = &request->terms;
    char **texts = request->texts.items;
    struct strings environment = {0};
    char path[PATH_MAX];
    int r = make_environment(request, &environment);

    if (r == 0)
        r = take_ids(terms);
    if (r < 0)
        return fail(TIER_NOT_CONFINED, r);
    if (chdir(texts[TEXT_FOLDER]) < 0)
        return TIER_NO_FOLDER;
    r = program_find(texts[TEXT_WORDS], texts[TEXT_SEARCH_PATH], path);
    if (r < 0 || access(path, F_OK) < 0)
        return fail(TIER_NOT_FOUND, r < 0 ? r : negative_errno());
    r = set_limits(terms);
    if (r < 0)
        return fail(TIER_NOT_CONFINED, r);
    umask(terms->umask);
    take_signals(terms);
    texts[TEXT_WORDS + terms->word_count] = NULL;
    execute(path, texts + TEXT_WORDS, environment.items ? environment.items : (char *[]){NULL});
    return TIER_NOT_EXECUTED;
}
