#include "util/tree.h"

#include <signal.h>

#include "util/file.h"
#include "util/text.h"

#define KILL_ROUNDS_MAX 4

struct walk {
    struct tree *tree;
    int signal;
    /* Without /proc/PID/task/TID/children, every process of the host, read once a walk. */
    bool scanning;
    struct tree host;
    struct buffer text;
    struct pids children;
    struct pids known; /* sorted; these are in the tree already */
};

static void walk_free(struct walk *walk)
{
    tree_free(&walk->host);
    buffer_free(&walk->text);
    pids_free(&walk->children);
    pids_free(&walk->known);
}

int tree_add(struct tree *tree, const struct tree_member *member)
{
    int r = array_reserve(&tree->members, &tree->capacity, tree->count + 1, sizeof(*member));

    if (r == 0)
        tree->members[tree->count++] = *member;
    return r;
}

int tree_copy(const struct tree *from, struct tree *to)
{
    int r = 0;

    to->count = 0;
    for (size_t i = 0; r == 0 && i < from->count; i++)
        r = tree_add(to, &from->members[i]);
    return r;
}

int tree_list_host(struct tree *host)
{
    cleanup_closedir DIR *dir = opendir("/proc");

    if (!dir)
        return negative_errno();
    for (struct dirent *entry; (entry = readdir(dir));) {
        struct tree_member member;
        uint64_t pid;

        if (text_to_number(entry->d_name, &pid) < 0)
            continue;
        member.pid = (pid_t)pid;
        if (process_identify(member.pid, &member.identity) == 0 && tree_add(host, &member) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Each thread has children of its own. */
static int read_children(struct walk *walk, pid_t parent)
{
    char path[64];

    text_format(path, sizeof(path), "/proc/%d/task", parent);

    cleanup_closedir DIR *tasks = opendir(path);
    if (!tasks)
        return errno == ENOENT || errno == ESRCH || errno == EACCES ? 0 : negative_errno();
    for (struct dirent *entry; (entry = readdir(tasks));) {
        if (entry->d_name[0] == '.' ||
            !text_format(path, sizeof(path), "%s/children", entry->d_name) ||
            file_read_all(dirfd(tasks), path, &walk->text) < 0)
            continue;
        if (pids_parse(&walk->children, buffer_text(&walk->text)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int list_children(struct walk *walk, pid_t parent)
{
    walk->children.count = 0;
    if (!walk->scanning)
        return read_children(walk, parent);
    for (size_t i = 0; i < walk->host.count; i++)
        if (walk->host.members[i].identity.ppid == parent &&
            pids_add(&walk->children, walk->host.members[i].pid) < 0)
            return -ENOMEM;
    return 0;
}

static int visit_children(struct walk *walk, struct tree_member parent)
{
    struct process_identity again;
    bool own = parent.pid == getpid();
    int r = list_children(walk, parent.pid);

    if (r < 0 || walk->children.count == 0)
        return r;
    /* Had the parent's pid been reused meanwhile, these would be a stranger's children. */
    if (!own && (process_identify(parent.pid, &again) < 0 ||
                 again.start_ticks != parent.identity.start_ticks))
        return 0;

    /*
     * Our own children keep their pids until we reap them, so they need no check. Killing
     * them at once, newest first, catches a process that forks and exits in a loop.
     */
    bool killed = own && walk->signal == SIGKILL;

    for (size_t i = walk->children.count; killed && i-- > 0;)
        kill(walk->children.items[i], SIGKILL);

    for (size_t i = 0; i < walk->children.count; i++) {
        struct tree_member child = {.pid = walk->children.items[i]};

        if (pids_sorted_contain(&walk->known, child.pid) ||
            process_identify(child.pid, &child.identity) < 0 || child.identity.ppid != parent.pid)
            continue;
        if (walk->signal && !killed && (walk->signal != SIGSTOP || child.identity.state != 'T'))
            process_signal(child.pid, child.identity.start_ticks, walk->signal);
        if (tree_add(walk->tree, &child) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int walk_begin(struct walk *walk)
{
    walk->scanning = access("/proc/thread-self/children", F_OK) < 0;
    return walk->scanning ? tree_list_host(&walk->host) : 0;
}

static int walk_members(struct walk *walk, size_t first)
{
    int r = 0;

    for (size_t i = first; r == 0 && i < walk->tree->count; i++)
        if (!process_is_dead(&walk->tree->members[i].identity))
            r = visit_children(walk, walk->tree->members[i]);
    return r;
}

int tree_signal(pid_t root, int signal, struct tree *tree)
{
    CLEANUP(walk_free) struct walk walk = {.tree = tree, .signal = signal};
    struct tree_member top = {.pid = root};
    int r = root == getpid() ? 0 : process_identify(root, &top.identity);

    tree->count = 0;
    if (r == 0)
        r = walk_begin(&walk);
    for (int round = 1; r == 0; round++) {
        size_t before = tree->count;

        r = visit_children(&walk, top);
        if (r == 0)
            r = walk_members(&walk, before);
        /* A parent that dies before its children are read leaves them to us. */
        if (r < 0 || signal != SIGKILL || root != getpid() || tree->count == before ||
            round == KILL_ROUNDS_MAX)
            break;
        walk.known.count = 0;
        r = tree_pids(tree, &walk.known);
    }
    return r;
}

/* A parent is never younger than its child, and within a tick pids rise. */
static int by_age(const void *a, const void *b)
{
    const struct tree_member *first = a, *second = b;

    if (first->identity.start_ticks != second->identity.start_ticks)
        return first->identity.start_ticks < second->identity.start_ticks ? -1 : 1;
    return first->pid - second->pid;
}

static void sort_by_age(struct tree *tree)
{
    size_t kept = 0;

    if (tree->count > 0)
        qsort(tree->members, tree->count, sizeof(*tree->members), by_age);
    for (size_t i = 0; i < tree->count; i++)
        if (kept == 0 || by_age(&tree->members[i], &tree->members[kept - 1]) != 0)
            tree->members[kept++] = tree->members[i];
    tree->count = kept;
}

int tree_renew(struct tree *tree, bool descendants)
{
    CLEANUP(walk_free) struct walk walk = {.tree = tree};
    size_t kept = 0;

    for (size_t i = 0; i < tree->count; i++) {
        struct tree_member member = tree->members[i];
        uint64_t start_ticks = member.identity.start_ticks;
        int r = process_identify(member.pid, &member.identity);

        /* One that cannot be read just now, as for want of descriptors, is not thereby gone. */
        if (r == 0 ? !start_ticks || member.identity.start_ticks == start_ticks
                   : r != -ESRCH && start_ticks)
            tree->members[kept++] = member;
    }
    tree->count = kept;
    sort_by_age(tree);
    if (!descendants)
        return 0;

    int r = tree_pids(tree, &walk.known);

    if (r == 0)
        r = walk_begin(&walk);
    if (r == 0)
        r = walk_members(&walk, 0);
    sort_by_age(tree);
    return r;
}

int tree_list(pid_t root, struct tree *tree)
{
    return tree_signal(root, 0, tree);
}

const struct tree_member *tree_find(const struct tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].pid == pid)
            return &tree->members[i];
    return NULL;
}

bool tree_member_still_lives(const struct tree_member *member)
{
    return process_lives(member->pid, member->identity.start_ticks);
}

int tree_pids(const struct tree *tree, struct pids *pids)
{
    for (size_t i = 0; i < tree->count; i++)
        if (pids_add(pids, tree->members[i].pid) < 0)
            return -ENOMEM;
    pids_sort(pids);
    return 0;
}

static void note_stopped(struct tree *stopped, const struct tree_member *member, bool first_time)
{
    if (member->identity.state != 'T' && (first_time || !tree_has(stopped, member->pid)))
        tree_add(stopped, member);
}

void tree_stop(pid_t root, struct tree *stopped)
{
    cleanup_tree struct tree all = {0};
    struct tree_member top = {.pid = root};
    bool first_time = stopped->count == 0;

    if (root != getpid() && process_identify(root, &top.identity) == 0 &&
        top.identity.state != 'T' && process_signal(root, top.identity.start_ticks, SIGSTOP) == 0)
        note_stopped(stopped, &top, first_time);
    tree_signal(root, SIGSTOP, &all);
    for (size_t i = 0; i < all.count; i++)
        note_stopped(stopped, &all.members[i], first_time);
}

size_t tree_stop_each(const struct tree *tree, struct tree *stopped)
{
    cleanup_pids struct pids before = {0};
    size_t count = 0;

    tree_pids(stopped, &before);
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_member *member = &tree->members[i];

        if (member->identity.state == 'T' || !tree_member_lives(member) ||
            process_signal(member->pid, member->identity.start_ticks, SIGSTOP) < 0 ||
            pids_sorted_contain(&before, member->pid))
            continue;
        tree_add(stopped, member);
        count++;
    }
    return count;
}

void tree_continue(struct tree *stopped)
{
    /* Children first, so that no shell wakes to find its child stopped. */
    while (stopped->count > 0) {
        const struct tree_member *member = &stopped->members[--stopped->count];

        process_signal(member->pid, member->identity.start_ticks, SIGCONT);
    }
}

void tree_free(struct tree *tree)
{
    free(tree->members);
    *tree = (struct tree){0};
}
