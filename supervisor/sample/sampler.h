/* Turns readings of a job's processes into samples, and says when the next one is needed. */
#pragma once

#include "sample/reading.h"
#include "sample/watch.h"

struct sampler;

/* What the sampler cannot read from the processes. UNMEASURED where there is no cgroup. */
struct sampler_input {
    uint64_t time_usec;
    uint64_t cgroup_cpu_usec;
    uint64_t cgroup_memory_bytes;
    uint64_t exited_cpu_usec; /* of all that have exited, if a trace tells */
    bool paused;              /* by us, so that the job is not idle by its own choice */
    /* Of the processes that the supervisor has reaped. */
    uint64_t reaped_cpu_usec;
    uint64_t reaped_read_bytes;
    uint64_t reaped_written_bytes;
    const struct pids *pids;
    bool carried;       /* as for a survey */
    bool parents_first; /* the pids are in that order, so no reaped child is counted twice */
};

struct sampler *sampler_new(void);
/* For a job whose processes ran before it began, at this time: what they used then is left out. */
void sampler_adopt(struct sampler *sampler, uint64_t start_ticks);
/* How much CPU time that was. */
uint64_t sampler_earlier_cpu_usec(const struct sampler *sampler);
void sampler_free(struct sampler *sampler);

/* The result is valid until the next call. */
int sampler_take(struct sampler *sampler, const struct sampler_watch *watch,
                 const struct sampler_input *input, struct sample **sample);

/*
 * A job that has used no CPU has not changed. If that is so, this gives a sample without reading
 * any process; else NULL.
 */
struct sample *sampler_repeat(struct sampler *sampler, const struct sampler_input *input);

/* A process as it was last read, or NULL. */
const struct reading *sampler_find(const struct sampler *sampler, pid_t pid);

/*
 * After each sample. Returns whether an alarm will tell of any work. After one, the job has to be
 * sampled before sampler_respite is right again.
 */
bool sampler_set_alarms(struct sampler *sampler, bool wanted);

/* The shortest wait between samples that is affordable now. */
uint64_t sampler_rest(const struct sampler *sampler);
/* How long the job would need, flat out, to reach a threshold; USEC_NEVER if there is none. */
uint64_t sampler_delay(const struct sampler *sampler, const struct sampler_watch *watch);
/* How much of that is left, by the CPU time that the job has used since; 0 if too little. */
uint64_t sampler_respite(const struct sampler *sampler, const struct sampler_watch *watch,
                         uint64_t cgroup_cpu_usec);
