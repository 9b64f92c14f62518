#include "sample/reading.h"

#include <libproc2/pids.h>
#include <sys/stat.h>
#include <time.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/library.h"
#include "util/text.h"
#include "util/units.h"

/* The most that procps_pids_select takes at once. */
#define SELECT_MAX 255

enum column {
    PID,
    PPID,
    STATE,
    COMM,
    FLAGS,
    THREADS,
    START,
    TICKS,
    FAMILY_TICKS,
    VIRTUAL,
    RESIDENT_PAGES,
    MAPPED_PAGES,
    SWAP_KIB,
    READ_BYTES,
    WRITTEN_BYTES,
    COLUMNS,
};

int reader_load(struct error *error)
{
    return library_load("libproc2", error);
}

/* Each of the extras costs one more file for each process. */
static int reader_open(struct reader *reader, unsigned extras)
{
    enum pids_item items[COLUMNS] = {
        [PID] = PIDS_ID_PID,
        [PPID] = PIDS_ID_PPID,
        [STATE] = PIDS_STATE,
        [COMM] = PIDS_CMD,
        [FLAGS] = PIDS_FLAGS,
        [THREADS] = PIDS_NLWP,
        [START] = PIDS_TICS_BEGAN,
        [TICKS] = PIDS_TICS_ALL,
        [FAMILY_TICKS] = PIDS_TICS_ALL_C,
        [VIRTUAL] = PIDS_VSIZE_BYTES,
        [RESIDENT_PAGES] = PIDS_MEM_RES_PGS,
        [MAPPED_PAGES] = PIDS_MEM_SHR_PGS,
        [SWAP_KIB] = extras & READ_SWAP ? PIDS_VM_SWAP : PIDS_extra,
        [READ_BYTES] = extras & READ_IO ? PIDS_IO_READ_BYTES : PIDS_extra,
        [WRITTEN_BYTES] = extras & READ_IO ? PIDS_IO_WRITE_BYTES : PIDS_extra,
    };

    if (reader->info && reader->extras == extras)
        return 0;
    reader_free(reader);
    reader->extras = extras;

    int r = reader_load(&(struct error){0});

    return r < 0 ? r : procps_pids_new(&reader->info, items, COLUMNS);
}

void reader_free(struct reader *reader)
{
    if (reader->info)
        procps_pids_unref(&reader->info);
    reader->info = NULL;
}

static uint64_t ticks_to_usec(uint64_t ticks)
{
    return ticks * (USEC_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
}

static uint64_t pages_to_bytes(uint64_t pages)
{
    return pages * (uint64_t)getpagesize();
}

static uint64_t read_statm(pid_t pid, pid_t tid, uint64_t *mapped_bytes)
{
    char path[64], text[128];
    char *rest;

    text_format(path, sizeof(path), "/proc/%d/task/%d/statm", pid, tid);
    if (file_read_text(AT_FDCWD, path, text, sizeof(text)) < 0)
        return 0;

    uint64_t resident = strtoull(text + strcspn(text, " "), &rest, 10);

    *mapped_bytes = pages_to_bytes(strtoull(rest, NULL, 10));
    return pages_to_bytes(resident);
}

uint64_t reading_current_rss(const struct reading *reading)
{
    uint64_t mapped_bytes;

    return read_statm(reading->process.pid, reading->memory_tid, &mapped_bytes);
}

/* Once its first thread has exited, a process shows no memory under its own pid. */
static void read_through_other_thread(struct reading *reading)
{
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/task", reading->process.pid);

    cleanup_closedir DIR *tasks = opendir(path);
    for (struct dirent *entry; tasks && !reading->process.rss_bytes && (entry = readdir(tasks));) {
        reading->memory_tid = (pid_t)strtol(entry->d_name, NULL, 10);
        reading->process.rss_bytes =
            read_statm(reading->process.pid, reading->memory_tid, &reading->mapped_bytes);
    }
    reading->state = 'S';
}

/* The results are read directly, since PIDS_VAL differs between releases of the library. */
static void convert(const struct pids_result *row, struct reading *reading)
{
    *reading = (struct reading){
        .process = {.pid = row[PID].result.s_int,
                    .ppid = row[PPID].result.s_int,
                    .start_ticks = row[START].result.ull_int,
                    .threads = (uint64_t)row[THREADS].result.s_int,
                    .cpu_usec = ticks_to_usec(row[TICKS].result.ull_int),
                    .family_cpu_usec = ticks_to_usec(row[FAMILY_TICKS].result.ull_int),
                    .files = UNMEASURED,
                    .written_bytes = UNMEASURED,
                    .rss_bytes = pages_to_bytes(row[RESIDENT_PAGES].result.ul_int)},
        .memory_tid = row[PID].result.s_int,
        .state = (char)row[STATE].result.s_ch,
        .forked = row[FLAGS].result.ul_int & PF_FORKNOEXEC,
        .exiting = row[FLAGS].result.ul_int & PF_EXITING && row[THREADS].result.s_int <= 1,
        .reaped_usec = ticks_to_usec(row[FAMILY_TICKS].result.ull_int - row[TICKS].result.ull_int),
        .anonymous_discount = UNMEASURED,
        .virtual_bytes = row[VIRTUAL].result.ul_int,
        .mapped_bytes = pages_to_bytes(row[MAPPED_PAGES].result.ul_int),
        .swap_bytes = row[SWAP_KIB].result.ul_int * KIB,
        .read_bytes = row[READ_BYTES].result.ul_int,
        .written_bytes = row[WRITTEN_BYTES].result.ul_int,
    };
    text_format(reading->process.comm, sizeof(reading->process.comm), "%s",
                row[COMM].result.str ? row[COMM].result.str : "");
    if (reading->state == 'Z' && reading->process.threads > 1)
        read_through_other_thread(reading);
}

static uint64_t count_files(const struct reading *reading)
{
    struct stat status;
    char path[64];
    uint64_t count = 0;

    text_format(path, sizeof(path), "/proc/%d/task/%d/fd", reading->process.pid,
                reading->memory_tid);
    /* Since Linux 6.2 the folder's size is the count. */
    if (stat(path, &status) == 0 && status.st_size > 0)
        return (uint64_t)status.st_size;

    cleanup_closedir DIR *dir = opendir(path);
    for (struct dirent *entry; dir && (entry = readdir(dir));)
        count += entry->d_name[0] != '.';
    return dir ? count : UNMEASURED;
}

/* A process's own total takes in each child that it reaps, and would blame a shell for them all. */
static uint64_t sum_own_writes(pid_t pid)
{
    char path[NAME_MAX + 8], text[512];
    uint64_t total = 0, bytes;

    text_format(path, sizeof(path), "/proc/%d/task", pid);

    cleanup_closedir DIR *tasks = opendir(path);
    for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
        text_format(path, sizeof(path), "%s/io", entry->d_name);
        if (entry->d_name[0] != '.' &&
            file_read_text(dirfd(tasks), path, text, sizeof(text)) == 0 &&
            field_find(text, "write_bytes", &bytes) == 0)
            total += bytes;
    }
    return total;
}

/* What clock_getcpuclockid gives, without its system call to see that the process is there. */
clockid_t reading_clock(pid_t pid)
{
    enum {
        BY_SCHEDULER = 2
    };

    return (clockid_t)(~(unsigned)pid << 3 | BY_SCHEDULER);
}

/* The ticks of /proc would show a process that wakes briefly as idle. */
uint64_t reading_clock_nsec(pid_t pid)
{
    struct timespec used;

    if (clock_gettime(reading_clock(pid), &used) < 0)
        return UNMEASURED;
    return (uint64_t)used.tv_sec * USEC_PER_SEC * 1000 + (uint64_t)used.tv_nsec;
}

static void read_extras(struct reading *reading, unsigned extras)
{
    if (extras & READ_FILES)
        reading->process.files = count_files(reading);
    if (extras & READ_OWN_WRITES)
        reading->process.written_bytes = sum_own_writes(reading->process.pid);
    reading->cpu_nsec = reading_clock_nsec(reading->process.pid);
}

static int compare_readings(const void *a, const void *b)
{
    /* The pid is the first member, so a bare pid can be the key of a search. */
    return *(const pid_t *)a - *(const pid_t *)b;
}

int readings_add(struct reader *reader, unsigned extras, const struct pids *pids,
                 struct readings *readings)
{
    int r = reader_open(reader, extras);
    size_t most = readings->count + pids->count;

    if (r == 0)
        r = array_reserve(&readings->items, &readings->capacity, most + 1, sizeof(struct reading));
    if (r < 0)
        return r;
    for (size_t done = 0; done < pids->count; done += SELECT_MAX) {
        struct pids_fetch *fetch =
            procps_pids_select(reader->info, (unsigned *)pids->items + done,
                               (int)MIN(pids->count - done, SELECT_MAX), PIDS_SELECT_PID);

        if (!fetch)
            return negative_errno();
        for (int i = 0; i < fetch->counts->total && readings->count < most; i++) {
            convert(fetch->stacks[i]->head, &readings->items[readings->count]);
            read_extras(&readings->items[readings->count++], extras);
        }
    }
    return 0;
}

void readings_sort(struct readings *readings)
{
    qsort(readings->items, readings->count, sizeof(struct reading), compare_readings);

    /* A process that changed cgroup or parent while the list was made can be in it twice. */
    size_t kept = 0;
    for (size_t i = 0; i < readings->count; i++)
        if (kept == 0 || readings->items[i].process.pid != readings->items[kept - 1].process.pid)
            readings->items[kept++] = readings->items[i];
    readings->count = kept;
}

struct reading *readings_find(const struct readings *readings, pid_t pid)
{
    if (readings->count == 0)
        return NULL;
    return bsearch(&pid, readings->items, readings->count, sizeof(struct reading),
                   compare_readings);
}
