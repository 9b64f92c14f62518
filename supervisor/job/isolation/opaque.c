/* A job whose guest does not speak: we know of it the runtime's news, and the cgroup's totals. */
#include "job/supervisor.h"
#include "tier/news.h"
#include "util/file.h"
#include "util/log.h"
#include "util/message.h"
#include "util/text.h"

/* Those of the runtime that outlive its guest for a moment: the first, and the file server. */
#define OUTER_PROCESSES 2

bool plan_is_opaque(const struct plan *plan)
{
    return plan->tier && !plan->tier->speaks;
}

static int explain_start(const struct plan *plan, const struct tier_news *news, struct error *error)
{
    int code = -MAX(news->number, 1);

    if (news->type == TIER_NO_FOLDER)
        error_format(error, code, "cannot enter the working folder %s", plan->folder);
    else if (news->type == TIER_NOT_CONFINED)
        error_format(error, code, "--isolation %s: cannot give the command its ids and limits",
                     plan->tier->name);
    else
        return spawn_explain_exec(plan, plan->command[0], plan->context.search_path,
                                  news->type == TIER_NOT_EXECUTED, code, error);
    return EXIT_ERROR;
}

static void take_news(struct supervisor *supervisor, const struct tier_news *news)
{
    struct runtime *runtime = &supervisor->runtime;
    struct error error;

    if (news->type == TIER_FAILED) {
        error_format(&runtime->failure, 0, "%.*s", (int)sizeof(news->text), news->text);
    } else if (news->type == TIER_LEFTOVERS) {
        journal_action(supervisor, &(struct deed){"kill", "leftovers", .audience = TELL_OPERATOR},
                       "%d process%s outlived the command and %s stopped; see --leftovers.",
                       news->number, news->number == 1 ? "" : "es",
                       news->number == 1 ? "was" : "were");
    } else if (!runtime->started) {
        runtime->started = true;
        if (news->type != TIER_STARTED)
            setup_fail(supervisor, explain_start(supervisor->plan, news, &error), &error);
        else if (supervisor->plan->detach)
            setup_announce(supervisor);
    }
}

static void read_news(struct supervisor *supervisor)
{
    struct runtime *runtime = &supervisor->runtime;
    struct tier_news news;
    ssize_t length = message_receive(runtime->channel_fd, &news, sizeof(news), NULL);

    if (length == sizeof(news))
        take_news(supervisor, &news);
    /* The reset is for bytes of ours that were left unread, and comes ahead of the last news. */
    else if (length != -ECONNRESET && (length != -EAGAIN || supervisor->result.command_ended))
        loop_remove(&runtime->news_source);
}

static void on_news(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    read_news(userdata);
}

int opaque_open(struct supervisor *supervisor)
{
    struct runtime *runtime = &supervisor->runtime;
    int fds[2];
    int r = message_pair(fds);

    if (r < 0)
        return r;
    runtime->channel_fd = fds[0];
    runtime->far_fd = fds[1];
    return MIN(
        loop_add_fd(supervisor->loop, &runtime->news_source, fds[0], EPOLLIN, on_news, supervisor),
        0);
}

void opaque_widen_signal(struct supervisor *supervisor, bool to_all)
{
    unsigned char reach = to_all ? TIER_REACH_ALL : TIER_REACH_GROUP;

    if (plan_is_opaque(supervisor->plan))
        message_send(supervisor->runtime.channel_fd, &reach, sizeof(reach), -1);
}

void opaque_judge(struct supervisor *supervisor)
{
    struct runtime *runtime = &supervisor->runtime;
    struct result *result = &supervisor->result;

    for (int i = 0; runtime->news_source && i <= TIER_FAILED + 1; i++)
        read_news(supervisor);
    if (!runtime->failure.text[0] || result->verdict != VERDICT_NONE)
        return;
    /* Whichever of the runtime's processes was killed for memory, the whole guest went with it. */
    if (job_oom_kills(supervisor) > 0)
        oom_blame(supervisor, result, false);
    else if (result_decide(result, VERDICT_ERROR, "--isolation %s: %s",
                           supervisor->plan->tier->name, runtime->failure.text))
        log_error("%s", result->reason.text);
}

const char *opaque_obstacle(const struct plan *plan, const struct rule *rule)
{
    bool is_total = rule->subject == SUBJECT_CPU || rule->subject == SUBJECT_MEMORY ||
                    rule->subject == SUBJECT_PRESSURE;

    if (!plan_is_opaque(plan) || rule->subject == SUBJECT_TOOL || (is_total && !rule->per_process))
        return NULL;
    return "under this --isolation halter sees no event and no process, only the whole job's cpu, "
           "memory and pressure";
}

int opaque_check_change(const struct plan *plan, const uint64_t *limits, struct error *error)
{
    for (enum limit limit = 0; plan_is_opaque(plan) && limit < LIMIT_COUNT; limit++)
        if (limits[limit] != plan->options->limits[limit] &&
            (limit == LIMIT_PIDS || (limit >= LIMIT_FILES && limit <= LIMIT_ADDRESS_SPACE)))
            return error_set(error, -ENOTSUP,
                             "--%s cannot change once a job runs under --isolation %s",
                             limit_name(limit), plan->tier->name);
    return 0;
}

static int open_memory_file(const char *name, pid_t pid)
{
    char path[32], target[PATH_MAX];

    text_format(path, sizeof(path), "/proc/%d/fd", pid);

    cleanup_closedir DIR *dir = opendir(path);

    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (link_read(dirfd(dir), entry->d_name, target) && text_after(target, name))
            return MAX(openat(dirfd(dir), entry->d_name, O_PATH | O_CLOEXEC), 0);
    return 0;
}

static bool needs_weight(const struct supervisor *supervisor)
{
    const struct rules *rules = &supervisor->options->rules;

    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i]->subject == SUBJECT_MEMORY)
            return true;
    return limits_held_memory(supervisor) != UNLIMITED;
}

/* After a search in vain. The file also goes with the guest, which is no cause for alarm. */
static void note_unweighed(struct supervisor *supervisor, const struct sample *sample)
{
    static const char text[] = "halter cannot find the guest's memory in this version of the "
                               "runtime, so with no memory cgroup --memory and rules on memory do "
                               "not hold";
    size_t living = 0;

    if (!supervisor->runtime.started || !needs_weight(supervisor))
        return;
    for (size_t i = 0; living <= OUTER_PROCESSES && i < sample->process_count; i++)
        living += process_lives(sample->processes[i].pid, sample->processes[i].start_ticks);
    if (living > OUTER_PROCESSES && journal_degrade(supervisor, "memory: %s", text))
        log_error("%s", text);
}

void opaque_weigh(struct supervisor *supervisor, struct sample *sample)
{
    const struct plan *plan = supervisor->plan;
    struct runtime *runtime = &supervisor->runtime;
    struct deed deed = {.rule = limit_name(LIMIT_MEMORY)};
    uint64_t limit = limits_held_memory(supervisor);
    struct stat status;

    if (!plan->tier || !plan->tier->memory_file ||
        (limit == UNLIMITED && sample->memory_bytes != UNMEASURED))
        return;
    for (size_t i = 0; !runtime->memory_fd && i < sample->process_count; i++)
        runtime->memory_fd = open_memory_file(plan->tier->memory_file, sample->processes[i].pid);
    if (!runtime->memory_fd || fstat(runtime->memory_fd, &status) < 0) {
        note_unweighed(supervisor, sample);
        return;
    }

    uint64_t bytes = (uint64_t)status.st_blocks * S_BLKSIZE;

    sample->held_bytes = MAX(sample->held_bytes, bytes + plan->needs.memory_bytes);
    if (bytes + plan->needs.memory_bytes <= limit || supervisor->ending.phase == ENDING_KILL)
        return;
    supervisor->hold.oom_kills++;
    ending_begin(supervisor, VERDICT_MEMORY, &deed,
                 "The job was killed: it held %s of memory, and --memory is %s.",
                 size_format(bytes).text, size_format(supervisor->limits[LIMIT_MEMORY]).text);
}

const struct sample *opaque_veil(const struct plan *plan, const struct sample *sample,
                                 struct sample *veiled)
{
    if (!plan_is_opaque(plan))
        return sample;
    *veiled = *sample;
    veiled->rss_bytes = veiled->threads = veiled->files = UNMEASURED;
    veiled->processes = NULL;
    veiled->process_count = 0;
    return veiled;
}
