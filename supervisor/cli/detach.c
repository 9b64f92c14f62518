#include "cli/live.h"
#include "job/job.h"
#include "util/log.h"
#include "util/text.h"

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_json json_t *job = NULL;
    int r = live_ask(arguments, &(struct request){"detach"}, &job, error);
    const json_t *degraded = json_object_get(json_object_get(job, "enforced"), "degraded");

    for (size_t i = 0; r == 0 && i < json_array_size(degraded); i++) {
        const char *text = json_string_value(json_array_get(degraded, i));
        const char *remark = text ? text_after(text, RELEASE_REMARK_PREFIX) : NULL;

        if (remark)
            log_notice("%s", remark);
    }
    return r;
}

const struct command command_detach = {
    .name = "detach",
    .usage = "JOB",
    .summary = "Let an adopted job go, as it was found",
    .details = "The processes are thawed, get their cgroups and soft limits back, and run on. The "
               "verdict is `detached`.",
    .page = "attaching",
    .example = "halter detach agent",
    ONE_JOB,
    .run = run,
};
