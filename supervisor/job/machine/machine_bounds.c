/* The job's limits as the host holds them: wide enough that a guest which obeys never meets them.
 */
#include "job/machine/machine.h"
#include "util/log.h"

/* For the guest to end the job itself, and say so. */
#define PATIENCE_USEC (5 * USEC_PER_SEC)
/* For the guest's kernel and halter, and for QEMU's file server. */
#define CPU_ALLOWANCE (PERCENT_FULL / 2)

static uint64_t timeout_deadline(const struct supervisor *supervisor)
{
    const struct options *options = supervisor->plan->options;

    return limit_add(limit_add(options->limits[LIMIT_TIMEOUT], options->grace_usec),
                     supervisor->origin_usec + PATIENCE_USEC);
}

static void bound_rate(struct supervisor *supervisor, enum limit limit, uint64_t rate)
{
    struct error error;

    if (rate == supervisor->limits[limit])
        return;
    supervisor->limits[limit] = rate;
    if (limits_apply(supervisor, limit, &error) == 0)
        return;
    supervisor->hold.pacers[limit] = (struct pacer){.restarts = true};
    if (supervisor->options->require & REQUIRE_CGROUP)
        ending_begin(supervisor, VERDICT_ERROR, &(struct deed){.rule = "require"},
                     "The job was killed: --%s with --require cgroup: %s.", limit_name(limit),
                     error.text);
    else
        log_notice("outside the machine --%s will be held by sampling, not by the kernel: %s",
                   limit_name(limit), error.text);
}

void machine_bound(struct supervisor *supervisor)
{
    const uint64_t *limits = supervisor->plan->options->limits;
    const struct machine *machine = supervisor->machine;

    bound_rate(supervisor, LIMIT_CPU, limit_add(limits[LIMIT_CPU], CPU_ALLOWANCE));
    bound_rate(supervisor, LIMIT_IO_READ, limits[LIMIT_IO_READ]);
    bound_rate(supervisor, LIMIT_IO_WRITE, limits[LIMIT_IO_WRITE]);
    timer_set(machine->timer, MIN(timeout_deadline(supervisor),
                                  machine->kill_usec ? machine->kill_usec : USEC_NEVER));
    timer_hasten(supervisor->monitor.timer, 0);
}

void machine_expect_end(struct supervisor *supervisor, uint64_t grace_usec)
{
    struct machine *machine = supervisor->machine;
    /* A second request cuts the grace short. */
    uint64_t deadline =
        limit_add(clock_now_usec() + PATIENCE_USEC, machine->kill_usec ? 0 : grace_usec);

    machine->kill_usec = machine->kill_usec ? MIN(machine->kill_usec, deadline) : deadline;
    machine_bound(supervisor);
}

void machine_on_deadline(void *userdata)
{
    struct supervisor *supervisor = userdata;
    const struct machine *machine = supervisor->machine;

    ending_reap(supervisor);
    if (supervisor->result.command_ended)
        return;
    if (!machine->running)
        ending_begin(supervisor, VERDICT_ERROR, &(struct deed){.rule = "vm"},
                     "The job's machine did not start within two minutes.");
    else if (machine->kill_usec && machine->kill_usec <= timeout_deadline(supervisor))
        ending_begin(supervisor, VERDICT_KILLED, &(struct deed){.rule = "halter kill"},
                     "The job was killed with `halter kill`, from outside its machine.");
    else
        ending_begin(supervisor, VERDICT_TIMEOUT, &(struct deed){.rule = limit_name(LIMIT_TIMEOUT)},
                     "The job was stopped from outside its machine: it reached --timeout %s.",
                     duration_format(supervisor->plan->options->limits[LIMIT_TIMEOUT]).text);
    ending_kill(supervisor);
}

void machine_take_own_sample(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t limit = supervisor->plan->options->limits[LIMIT_CPU_TIME];
    struct machine *machine = supervisor->machine;

    machine_show_state(supervisor);
    machine->cpu_usec = sample->cpu_usec;

    uint64_t used = less(sample->cpu_usec, machine->boot_cpu_usec);
    /* Each act of the job costs the machine something more, and so does each second of watching. */
    uint64_t allowed = limit_add(limit_add(limit, limit), PATIENCE_USEC + sample->time_usec / 4);

    if (machine->running && used > allowed)
        ending_begin(supervisor, VERDICT_CPU_TIME,
                     &(struct deed){.rule = limit_name(LIMIT_CPU_TIME)},
                     "The job was killed: its machine used %s of CPU time, and --cpu-time is %s.",
                     duration_format(used).text, duration_format(limit).text);
}
