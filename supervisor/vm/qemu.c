#include "vm/qemu.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <time.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define CALIBRATION_NSEC 20000000
#define CALIBRATION_TRIES 8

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
    r |= add_option(words, "-chardev", "socket,id=port,fd=%d", QEMU_PORT_FD);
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
