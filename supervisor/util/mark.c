#include "util/mark.h"

#include <sys/random.h>
#include <sys/resource.h>

#include "util/process.h"
#include "util/text.h"

#define MARK_MOST (UINT64_C(1) << 62)
#define MARK_SPREAD (UINT64_C(1) << 48)

/* A limit can only be lowered, so a nested job's marks lie a random way below the one it has. */
uint64_t mark_new(void)
{
    struct rlimit own;
    uint64_t chance;

    if (getrlimit(RLIMIT_LOCKS, &own) < 0 || setrlimit(RLIMIT_LOCKS, &own) < 0 ||
        own.rlim_max <= MARK_SPREAD ||
        getrandom(&chance, sizeof(chance), GRND_INSECURE) != sizeof(chance))
        return 0;
    return MIN(own.rlim_max, MARK_MOST) - 1 - chance % MARK_SPREAD;
}

void mark_take(uint64_t mark)
{
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){mark, mark});
}

/* Unlike prlimit, the file can be read whatever user the process has become. */
uint64_t mark_read(pid_t pid)
{
    cleanup_buffer struct buffer limits = {0};
    uint64_t mark;

    if (process_read(pid, "limits", &limits) < 0 ||
        field_find(buffer_text(&limits), "Max file locks", &mark) < 0)
        return 0;
    return mark;
}
