#include "vm/qemu.h"

#include <linux/kvm.h>
#include <linux/landlock.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define PORT_FD 3
#define CALIBRATION_NSEC 20000000
#define CALIBRATION_TRIES 8
/* An earlier Landlock forbids every rename between two folders. */
#define LANDLOCK_ABI_REFER 2
#define OPENING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE)

#define KERNEL_ARGUMENTS                                                                   \
    "console=ttyS0 loglevel=2 panic=-1 reboot=t pci=off no_timer_check cryptomgr.notests " \
    "audit=0 psi=1 swiotlb=noforce LD_LIBRARY_PATH=/lib"
/* Translated code is reused only at the same address. There is no speculation to mitigate. */
#define EMULATED_KERNEL_ARGUMENTS "norandmaps mitigations=off init_on_alloc=0 tsc=reliable"
/* They fill tracefs and sysfs with thousands of entries, or test the kernel. No job needs them. */
#define SKIPPED_INITCALLS                                                                    \
    "tracer_init_tracefs,trace_eval_init,init_blk_tracer,init_kprobe_trace,slab_sysfs_init," \
    "crypto_kdf108_init,blake2s_mod_init,ftrace_check_for_weak_functions,i8042_init,init_zswap"
/* x86-64-v2. The paging features of `max` make each page fault nearly three times slower. */
#define EMULATED_CPU "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand"

int qemu_probe_kvm(struct error *error)
{
    cleanup_buffer struct buffer cpus = {0};

    /* Without the CPU's help it is a software KVM, such as PVM, in which a stock kernel hangs. */
    file_read_all(AT_FDCWD, "/proc/cpuinfo", &cpus);
    if (!word_listed(buffer_text(&cpus), "vmx") && !word_listed(buffer_text(&cpus), "svm"))
        return error_set(error, -ENOTSUP, "this CPU offers no virtualisation");

    cleanup_close int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT)
        return error_set(error, -ENOENT, "this host has no /dev/kvm");
    if (fd < 0 && errno == EACCES)
        return error_set(error, -EACCES, "this user may not open /dev/kvm; join its group");

    cleanup_close int machine_fd = fd < 0 ? -1 : ioctl(fd, KVM_CREATE_VM, 0);

    return machine_fd < 0 ? error_errno(error, "/dev/kvm does not work") : 0;
}

static uint64_t read_cycles(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

struct instant {
    uint64_t cycles, nsec;
};

/* The tightest of a few readings, as we may be preempted in any one. */
static struct instant read_both_clocks(void)
{
    struct instant best = {0};
    uint64_t least = UINT64_MAX;
    struct timespec time;

    for (int i = 0; i < CALIBRATION_TRIES; i++) {
        uint64_t before = read_cycles();

        clock_gettime(CLOCK_MONOTONIC, &time);

        uint64_t spent = read_cycles() - before;

        if (spent < least)
            best = (struct instant){before,
                                    (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec};
        least = MIN(least, spent);
    }
    return best;
}

/* An emulated guest counts the host's cycles. Left to time them on a busy host, it fails and hangs.
 */
static uint64_t measure_cycle_khz(void)
{
    struct instant first = read_both_clocks();

    nanosleep(&(struct timespec){.tv_nsec = CALIBRATION_NSEC}, NULL);

    struct instant last = read_both_clocks();

    return (last.cycles - first.cycles) * 1000000 / MAX(last.nsec - first.nsec, 1);
}

PRINTF_LIKE(3)
static int add_option(struct strings *words, const char *name, const char *format, ...)
{
    cleanup_buffer struct buffer value = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&value, format, arguments);
    va_end(arguments);
    return value.failed || strings_add(words, name) < 0 ? -ENOMEM : strings_add(words, value.data);
}

static int add_export(struct strings *words, const char *tag, const char *root, const char *more)
{
    int r = add_option(words, "-fsdev", "local,id=%s,path=%s,security_model=none,multidevs=remap%s",
                       tag, root, more);

    return r < 0 ? r
                 : add_option(words, "-device", "virtio-9p-device,fsdev=%s,mount_tag=%s", tag, tag);
}

int qemu_describe(const struct qemu_machine *machine, struct strings *words)
{
    static const char *const fixed[] = {
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
        /* Without its clock, a kernel spends six seconds waiting for one. */
        "-machine", "microvm,acpi=on,rtc=on,pcie=off,usb=off", "-sandbox",
        "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny", "-device",
        "virtio-serial-device,max_ports=2"};
    char emulation[128] = "";
    int r = strings_add(words, machine->program);

    if (!machine->kvm)
        text_format(emulation, sizeof(emulation), EMULATED_KERNEL_ARGUMENTS " tsc_early_khz=%ju",
                    (uintmax_t)measure_cycle_khz());
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(fixed); i++)
        r = strings_add(words, fixed[i]);
    r |= add_option(words, "-chardev", "socket,id=port,fd=%d", PORT_FD);
    r |= add_option(words, "-device", "virtserialport,chardev=port,nr=1");
    r |= add_option(words, "-accel", machine->kvm ? "kvm" : "tcg,tb-size=128");
    r |= add_option(words, "-cpu", machine->kvm ? "host" : EMULATED_CPU);
    /* A second emulated CPU doubles the cost of the boot. */
    r |= add_option(words, "-smp", "%u", machine->kvm ? machine->cpus : 1);
    r |= add_option(words, "-m", "%juM", (uintmax_t)(machine->memory_bytes / MIB));
    r |= add_option(words, "-kernel", "%s", machine->kernel);
    r |= add_option(words, "-initrd", "%s", machine->initramfs);
    r |= add_option(words, "-append",
                    KERNEL_ARGUMENTS " initcall_blacklist=" SKIPPED_INITCALLS
                                     " %s -- " VM_GUEST_WORD,
                    emulation);
    r |= add_export(words, VM_FRESH_TAG, machine->root, "");
    r |= add_export(words, VM_CACHED_TAG, machine->root, ",readonly=on");
    return r < 0 ? -ENOMEM : 0;
}

bool qemu_can_be_fenced(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >=
           LANDLOCK_ABI_REFER;
}

static int allow(int rules_fd, int dir_fd, const char *name, uint64_t rights)
{
    cleanup_close int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {rights, fd};

    return fd >= 0 && syscall(SYS_landlock_add_rule, rules_fd, LANDLOCK_RULE_PATH_BENEATH, &rule,
                              0) < 0
               ? negative_errno()
               : 0;
}

/* Each entry of a root, but for its proc and for the one named. */
static int allow_all_but(int rules_fd, const char *root, const char *name)
{
    cleanup_closedir DIR *dir = opendir(root);
    int r = dir ? 0 : negative_errno();

    for (const struct dirent *entry; dir && r == 0 && (entry = readdir(dir));)
        if (!word_listed(". .. proc", entry->d_name) && !text_equal(entry->d_name, name))
            r = allow(rules_fd, dirfd(dir), entry->d_name, OPENING);
    return r;
}

/*
 * QEMU would serve its own /proc/PID/mem to the guest like any other file. It cannot go without
 * /proc, since it changes modes through /proc/self/fd, so it may open nothing there instead.
 */
static int fence(const char *root)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs =
                                                OPENING | LANDLOCK_ACCESS_FS_REFER};
    cleanup_close int fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    int r = fd < 0 ? negative_errno() : allow(fd, AT_FDCWD, "/", LANDLOCK_ACCESS_FS_REFER);

    if (r == 0)
        r = allow_all_but(fd, "/", root + 1);
    if (r == 0 && root[1])
        r = allow_all_but(fd, root, "");
    return r == 0 && syscall(SYS_landlock_restrict_self, fd, 0) < 0 ? negative_errno() : r;
}

static int become_qemu(const char *root, char **words, int port_fd, int console_fd)
{
    sigset_t none;

    /* In a session of its own it is out of the way of the terminal and its signals. */
    if (dup2(console_fd, STDOUT_FILENO) < 0 || dup2(console_fd, STDERR_FILENO) < 0 ||
        dup2(port_fd, PORT_FD) < 0 || fcntl(PORT_FD, F_SETFD, 0) < 0 || setsid() < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return negative_errno();

    int r = fd_silence(STDIN_FILENO);

    closefrom(PORT_FD + 1);
    /* It holds a descriptor for each file that is open in the guest. */
    fd_raise_limit();
    if (r == 0 && qemu_can_be_fenced())
        r = fence(root);
    if (r < 0)
        return r;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(words[0], words);
    return negative_errno();
}

pid_t qemu_start(const char *root, char **words, int port_fd, int console_fd)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? negative_errno() : pid;

    int r = become_qemu(root, words, port_fd, console_fd);

    dprintf(STDERR_FILENO, "cannot run %s: %s\n", words[0], strerror(-r));
    _exit(EXIT_FAILURE);
}
