#include "gate/roll.h"

#include <sys/resource.h>

#include "util/fate.h"
#include "util/loop.h"
#include "util/units.h"

/* How many forks in a row, none of which made a call, are still traced to their parent. */
#define ANCESTORS_MAX 32

static struct roll_entry **find(struct roll *roll, pid_t pid, uint64_t start_ticks)
{
    struct roll_entry **link = &roll->buckets[(size_t)pid % ROLL_BUCKETS];

    while (*link && ((*link)->actor.pid != pid || (*link)->start_ticks != start_ticks))
        link = &(*link)->next;
    return link;
}

static void forget(struct roll_entry *entry)
{
    struct roll *roll = entry->roll;

    *find(roll, entry->actor.pid, entry->start_ticks) = entry->next;
    --*(entry->exit_source ? &roll->watched : &roll->unwatched);
    loop_remove(&entry->exit_source);
    free(entry);
}

static struct event exit_of(const struct roll_entry *entry)
{
    struct tree_member process = {entry->actor.pid, {.start_ticks = entry->start_ticks}};
    int pidfd = entry->exit_source ? loop_source_fd(entry->exit_source) : -1;

    return (struct event){.kind = EVENT_EXIT,
                          .exit = {fate_find(&process, pidfd), UNMEASURED, UNMEASURED}};
}

static void report_exit(struct roll_entry *entry)
{
    struct roll *roll = entry->roll;
    /* First, while there may still be a zombie to ask. */
    struct event event = exit_of(entry);

    roll->catch_up(roll->userdata);
    event.time_usec = clock_now_usec() - roll->origin_usec;
    event.actor = entry->actor;
    forget(entry);
    roll->event(roll->userdata, &event);
}

static void on_exit_of(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    report_exit(userdata);
}

/* Half of the descriptors are left for the rest of the supervisor. */
static void watch(struct roll *roll, struct roll_entry *entry)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);

    cleanup_close int fd = roll->watched < files.rlim_cur / 2
                               ? process_hold(entry->actor.pid, entry->start_ticks)
                               : -EMFILE;

    /* Ahead of the reaping, after which an older kernel no longer knows the status. */
    if (loop_take_fd(roll->loop, &entry->exit_source, &fd, EPOLLIN, on_exit_of, entry) >= 0)
        loop_set_priority(entry->exit_source, LOOP_EARLY);
    ++*(entry->exit_source ? &roll->watched : &roll->unwatched);
}

static struct roll_entry *add(struct roll *roll, const struct actor *actor, uint64_t start_ticks,
                              uint64_t now)
{
    struct roll_entry *entry = malloc(sizeof(*entry));

    if (!entry)
        return NULL;
    *entry = (struct roll_entry){roll, .actor = *actor, .start_ticks = start_ticks};
    /* As late as its tick allows. A birth of 0 would stand for none. */
    entry->actor.born_usec = MAX(
        MIN(less(clock_now_usec() - roll->origin_usec, process_age_usec(start_ticks + 1)), now), 1);
    *find(roll, actor->pid, start_ticks) = entry;
    watch(roll, entry);
    roll->event(roll->userdata,
                &(struct event){.kind = EVENT_FORK, .time_usec = now, .actor = entry->actor});
    return entry;
}

/* Those between a process and a known one are in the job too, such as a shell's subshells. */
static void add_ancestors(struct roll *roll, pid_t pid, uint64_t now)
{
    struct tree_member line[ANCESTORS_MAX];
    size_t count = 0;

    for (;; pid = line[count++].identity.ppid) {
        if (count == ANCESTORS_MAX || pid == getpid() ||
            process_identify(pid, &line[count].identity) < 0)
            return;
        line[count].pid = pid;
        if (*find(roll, pid, line[count].identity.start_ticks))
            break;
    }
    while (count-- > 0) {
        const struct process_identity *identity = &line[count].identity;
        struct actor actor = actor_make(line[count].pid, identity->ppid, identity->comm);

        add(roll, &actor, identity->start_ticks, now);
    }
}

struct roll_entry *roll_enter(struct roll *roll, struct event *event, uint64_t start_ticks)
{
    struct actor *actor = &event->actor;
    struct roll_entry *entry = *find(roll, actor->pid, start_ticks);

    if (!entry) {
        add_ancestors(roll, actor->ppid, event->time_usec);
        entry = add(roll, actor, start_ticks, event->time_usec);
    }
    if (entry) {
        actor->born_usec = entry->actor.born_usec;
        entry->actor = *actor;
    }
    return entry;
}

static bool has_ended(const struct roll_entry *entry)
{
    struct process_identity identity;
    int r = process_identify(entry->actor.pid, &identity);

    return r == -ESRCH ||
           (r == 0 && (identity.start_ticks != entry->start_ticks || process_is_dead(&identity)));
}

void roll_sweep(struct roll *roll, bool all)
{
    for (size_t i = 0; i < ROLL_BUCKETS && (all || roll->unwatched > 0); i++) {
        for (struct roll_entry *entry = roll->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            if ((all || !entry->exit_source) && has_ended(entry))
                report_exit(entry);
        }
    }
}

void roll_free(struct roll *roll)
{
    for (size_t i = 0; i < ROLL_BUCKETS; i++) {
        for (struct roll_entry *entry = roll->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            forget(entry);
        }
    }
}
