/* --isolation vm: a QEMU microVM, in which a second halter supervises the job. */
#include "tier/vm.h"

#include <sched.h>

#include "util/path.h"
#include "util/program.h"
#include "util/text.h"
#include "vm/cache.h"
#include "vm/qemu.h"

/* The sandbox shows these folders, and hides most of the others that PATH may name. */
#define QEMU_PATH "/usr/local/bin:/usr/bin:/bin"
#define DEFAULT_MEMORY_BYTES (2 * GIB)
/* For the guest's kernel, its halter and the backlog of events. Page tables take a share besides.
 */
#define GUEST_OWN_BYTES (224 * MIB)
#define GUEST_OWN_SHARE 32
#define CPUS_MAX 8

static int find_qemu(char path[PATH_MAX], struct error *error)
{
#ifdef __x86_64__
    return program_find(QEMU_PROGRAM, QEMU_PATH, path) < 0
               ? error_set(error, -ENOENT, QEMU_PROGRAM " was not found; install qemu-system-x86")
               : 0;
#else
    return error_set(error, -ENOTSUP, "it needs an x86-64 host");
#endif
}

static int probe(struct error *error)
{
    char path[PATH_MAX];

    return find_qemu(path, error);
}

static int check_rule(const struct rule *rule, struct error *error)
{
    if (rule->subject == SUBJECT_WRITTEN)
        return error_set(error, -ENOTSUP,
                         "the rule '%s' could never fire: a guest has no disk to count writes "
                         "to; --io-write and --file-size do hold",
                         rule->text);
    if (rule->subject == SUBJECT_TOOL &&
        (rule->per_process || rule->action == ACTION_THROTTLE || rule->action == ACTION_FREEZE))
        return error_set(error, -ENOTSUP,
                         "the rule '%s' cannot hold, as tool calls are judged outside the machine; "
                         "use deny, warn, or kill of the whole job",
                         rule->text);
    return 0;
}

int tier_vm_check(const struct options *options, struct error *error)
{
    int r = 0;

    if (options->limits[LIMIT_SWAP] != UNLIMITED && options->limits[LIMIT_SWAP] > 0)
        return error_set(error, -ENOTSUP, "a guest has no swap; add --swap to --memory");
    for (size_t i = 0; r == 0 && i < options->rules.count; i++)
        r = check_rule(options->rules.items[i], error);
    return r;
}

static int check_options(const struct options *options, struct error *error)
{
    if (options->net == NET_HOST || options->allow_net.count > 0)
        return error_set(error, -ENOTSUP,
                         "a guest has no network, so %s cannot be given; leave it out, "
                         "or use --isolation namespace",
                         options->net == NET_HOST ? "--net host" : "--allow-net");
    if (options->leftovers == LEFTOVERS_KEEP)
        return error_set(error, -ENOTSUP,
                         "nothing outlives the machine, as --leftovers keep would "
                         "have it; use --leftovers wait");
    return tier_vm_check(options, error);
}

/* Root's job has an id of its own, so it can come by the device only through its group. */
static int probe_kvm(struct tier_needs *needs, struct error *error)
{
    struct stat status;
    int r = qemu_probe_kvm(error);

    if (r < 0 || geteuid() != 0 || stat("/dev/kvm", &status) < 0 || status.st_mode & S_IWOTH)
        return r;
    needs->group = status.st_gid;
    return status.st_gid != 0 && status.st_mode & S_IWGRP
               ? 0
               : error_set(error, -EACCES,
                           "QEMU does not run as root, and /dev/kvm is root's "
                           "alone; give it to the group kvm, with mode 660");
}

static int choose_accelerator(struct tier_needs *needs)
{
    struct error why;
    char text[sizeof(why.text) + 160];

    if (probe_kvm(needs, &why) == 0)
        return strings_add(&needs->files, "/dev/kvm");
    text_format(text, sizeof(text),
                "the machine is emulated, which is slow and a weaker wall than KVM: %s", why.text);
    if (strings_add(&needs->notices, text) < 0)
        return -ENOMEM;
    text_format(text, sizeof(text),
                "vm: emulated, which QEMU does not count as a security boundary, since %s",
                why.text);
    return strings_add(&needs->weaknesses, text);
}

static int prepare(const struct options *options, const char *store, struct tier_needs *needs,
                   struct error *error)
{
    uint64_t memory = options->limits[LIMIT_MEMORY];
    struct guest_kernel kernel;
    struct boot_files files;
    int r = check_options(options, error);

    if (r == 0)
        r = guest_kernel_find(&kernel, options->kernel, error);
    if (r == 0)
        r = boot_files_get(store, &kernel, &files, error);
    if (r < 0)
        return r;
    needs->default_memory_bytes = DEFAULT_MEMORY_BYTES;
    memory = memory == UNLIMITED ? DEFAULT_MEMORY_BYTES : memory;
    needs->memory_bytes = memory / GUEST_OWN_SHARE + GUEST_OWN_BYTES + QEMU_OWN_BYTES;
    if (strings_add(&needs->files, files.kernel) < 0 ||
        strings_add(&needs->files, files.initramfs) < 0 || choose_accelerator(needs) < 0 ||
        (!qemu_can_be_fenced() &&
         strings_add(&needs->weaknesses,
                     "vm: a guest's root could take QEMU over through /proc, "
                     "since this kernel has no Landlock from Linux 5.19 on") < 0))
        return error_memory(error);
    return 0;
}

/* Where the sandbox shows the file of `prepare` whose name starts so, or NULL. */
static const char *find_shown(const struct layout *layout, const char *start)
{
    for (size_t i = 0; i < layout->count; i++)
        if (text_after(layout->places[i].path, start))
            return layout->places[i].path;
    return NULL;
}

/* A socket or a device is the host's kernel's, and in a guest would be only a name. */
static int check_layout(const struct layout *layout, struct error *error)
{
    if (!layout->identity.stands_in && layout->identity.uid == 0)
        return error_set(error, -ENOTSUP,
                         "the job would be its guest's root; run halter outside "
                         "this user namespace of one id");
    for (const struct place *place = layout->places; place < layout->places + layout->count;
         place++) {
        bool granted =
            place_is_bound(place) && (place->rank == RANK_READ || place->rank == RANK_WRITE);

        if (granted && ((!S_ISREG(place->status.st_mode) && !S_ISDIR(place->status.st_mode)) ||
                        path_within(place->path, "/dev") || path_within(place->path, "/sys")))
            return error_set(error, -ENOTSUP,
                             "%s cannot be shared with a guest, as only files and "
                             "folders outside /dev and /sys can",
                             place->path);
    }
    return 0;
}

/* One more than --cpu can use, for the guest's own halter. */
static unsigned count_cpus(uint64_t cpu_limit)
{
    uint64_t wanted = cpu_limit == UNLIMITED ? CPUS_MAX : howmany(cpu_limit, PERCENT_FULL) + 1;
    cpu_set_t own;

    return (unsigned)MIN(
        wanted, sched_getaffinity(0, sizeof(own), &own) < 0 ? CPUS_MAX : (uint64_t)CPU_COUNT(&own));
}

static int wrap(const struct tier_command *command, struct strings *words,
                struct strings *environment, struct error *error)
{
    const uint64_t *limits = command->options->limits;
    char program[PATH_MAX];
    struct qemu_machine machine = {
        .program = program,
        .kernel = find_shown(command->layout, SANDBOX_RUNTIME "/kernel-"),
        .initramfs = find_shown(command->layout, SANDBOX_RUNTIME "/initramfs-"),
        .root = command->root,
        .memory_bytes =
            limits[LIMIT_MEMORY] + limits[LIMIT_MEMORY] / GUEST_OWN_SHARE + GUEST_OWN_BYTES,
        .cpus = count_cpus(limits[LIMIT_CPU]),
        .kvm = find_shown(command->layout, "/dev/kvm"),
    };
    int r = check_layout(command->layout, error);

    if (r == 0)
        r = find_qemu(program, error);
    if (r < 0)
        return r;
    return strings_add(words, SANDBOX_PROGRAMS "/halter") < 0 ||
                   strings_add(words, VM_CARRIER_WORD) < 0 ||
                   strings_add(words, count_format((uint64_t)command->channel_fd).text) < 0 ||
                   strings_add(words, command->root) < 0 || qemu_describe(&machine, words) < 0
               ? error_memory(error)
               : 0;
}

const struct tier tier_vm = {
    .name = "vm", .speaks = true, .probe = probe, .prepare = prepare, .wrap = wrap};
