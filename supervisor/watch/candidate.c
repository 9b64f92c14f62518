#include "watch/candidate.h"

#include "adopt/survey.h"
#include "util/file.h"
#include "util/hash.h"
#include "util/text.h"

int candidate_read(pid_t pid, struct candidate *candidate)
{
    const struct process_identity *identity = &candidate->process.identity;
    char link[32], exe[PATH_MAX];
    int r = process_identify(pid, &candidate->process.identity);

    text_format(link, sizeof(link), "/proc/%d/exe", pid);
    if (r < 0 || pid == 1 || identity->kernel_thread || identity->dying ||
        file_is_same(link, "/proc/self/exe"))
        return r < 0 ? r : -EPERM;
    candidate->process.pid = pid;
    candidate->uid = process_user(pid);
    buffer_add_text(&candidate->exe, survey_link(AT_FDCWD, link, exe) ? exe : "");
    survey_arguments(&candidate->process, &candidate->arguments);
    return candidate->exe.failed || candidate->arguments.failed ? -ENOMEM : 0;
}

uint64_t candidate_fingerprint(const struct candidate *candidate)
{
    uint64_t parts[] = {candidate->uid, hash_bytes(candidate->exe.data, candidate->exe.length)};

    return hash_bytes(parts, sizeof(parts));
}

void candidate_free(struct candidate *candidate)
{
    buffer_free(&candidate->exe);
    buffer_free(&candidate->arguments);
}
