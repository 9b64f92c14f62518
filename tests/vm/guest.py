"""Boots a Debian guest with this checkout's halter installed, and runs one command in it.

With no command, it only builds the image.
"""

import atexit
import fcntl
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
CONSOLE_LOG = CHECKOUT / "build/guest-console.log"
CHECKOUT_IN_GUEST = PurePath("/opt/halter")
REPORTS_IN_GUEST = PurePath("/run/reports")
SWAP_BYTES = 1 << 30
KERNEL_PACKAGES = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}

# In place of the initramfs's own scripts, which start udev only to find the disk.
MOUNT_ROOT = (
    "modprobe -a virtio_pci virtio_blk virtio_console ext4;"
    " mount -t devtmpfs dev /dev; mount -t ext4 /dev/vda /root; mount -t devtmpfs dev /root/dev;"
    " exec run-init /root /usr/local/sbin/unpack-and-boot"
)
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 systemd.unit=guest-command.service"
    # On a busy host the timer can miss the kernel's check of it, which then panics.
    " no_timer_check"
    # For speed. QEMU reuses translated code only at the same address, hence norandmaps. Together
    # these cut the start of a program from 120 to 20 ms.
    " norandmaps mitigations=off init_on_alloc=0 tsc=reliable cryptomgr.notests"
    f' rdinit=/bin/sh -- -c "{MOUNT_ROOT}"'
)
# The guest's devices never change, and no test needs these. The generators run at each reload too.
MASKED_UNITS = """
    dev-hugepages.mount dev-mqueue.mount e2scrub_reap.service getty.target kmod-static-nodes.service
    modprobe@.service podman.service podman.socket podman-auto-update.service podman-restart.service
    proc-sys-fs-binfmt_misc.automount sys-fs-fuse-connections.mount sys-kernel-config.mount
    sys-kernel-debug.mount sys-kernel-tracing.mount systemd-binfmt.service systemd-pstore.service
    systemd-modules-load.service systemd-random-seed.service systemd-remount-fs.service
    systemd-sysusers.service systemd-tmpfiles-setup-dev.service systemd-udev-trigger.service
    systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket
    systemd-update-utmp.service systemd-update-utmp-runlevel.service timers.target
""".split()
MASKED_GENERATORS = """
    cryptsetup debug fstab getty gpt-auto hibernate-resume integritysetup rc-local run
    system-update sysv veritysetup
""".split()


class GuestError(Exception):
    """The guest could not be built, or stopped without giving the command's status."""


def as_root(*command: str | Path) -> list[str]:
    return [*([] if os.geteuid() == 0 else ["sudo"]), *map(str, command)]


def cached_image(clean_with: str = "") -> Path:
    kernel = os.environ.get("HALTER_GUEST_KERNEL", "6.1")
    if kernel not in KERNEL_PACKAGES:
        raise GuestError(f"the guest's kernel is {' or '.join(KERNEL_PACKAGES)}, not '{kernel}'")
    recipe = HERE / "image.sh"
    arguments = [KERNEL_PACKAGES[kernel], clean_with]
    key = hashlib.sha256(recipe.read_bytes() + " ".join(arguments).encode()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "halter"
    image = cache / f"guest-{key[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    with open(f"{image}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            print(f"Building the guest image in {image}", file=sys.stderr, flush=True)
            partial = Path(tempfile.mkdtemp(prefix="partial-", dir=cache))
            built = subprocess.run(as_root(recipe, partial, *arguments), stdin=subprocess.DEVNULL)
            if built.returncode != 0:
                shutil.rmtree(partial, ignore_errors=True)
                raise GuestError("the guest image could not be built")
            partial.rename(image)
    return image


def _as_installed(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if "__pycache__" in member.name:
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def _halter_and_its_tests() -> tuple[list[tuple[Path, str]], dict[str, str]]:
    """The files to copy, and the links to make."""
    files = [(CHECKOUT / "build/halter", "usr/bin/halter")]
    files.append((CHECKOUT / "units/halter.slice", "usr/lib/systemd/user/halter.slice"))
    files.append((CHECKOUT / "units/apparmor/halter", "usr/share/halter/halter.apparmor"))
    for unit in (CHECKOUT / "units").glob("halter*.*"):
        files.append((unit, f"usr/lib/systemd/system/{unit.name}"))
    for name in ("pyproject.toml", "tests/e2e", "build/programs"):
        files.append((CHECKOUT / name, f"opt/halter/{name}"))
    links = {
        "opt/halter/build/halter": "/usr/bin/halter",
        "etc/systemd/system/sockets.target.wants/halter-tracer.socket": (
            "/usr/lib/systemd/system/halter-tracer.socket"
        ),
    }
    return files, links


def _pack(archive: Path, contents: Mapping[PurePath, bytes], clean: bool) -> None:
    files, links = ([], {}) if clean else _halter_and_its_tests()
    files += [(folder, folder.name) for folder in (HERE / "root").iterdir()]
    masks = [f"system/{unit}" for unit in MASKED_UNITS]
    masks += [f"system-generators/systemd-{name}-generator" for name in MASKED_GENERATORS]
    links |= {f"etc/systemd/{mask}": "/dev/null" for mask in masks}

    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for source, name in files:
            tar.add(source, name, filter=_as_installed)
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for path, content in contents.items():
            file = tarfile.TarInfo(str(path.relative_to("/")))
            file.size = len(content)
            tar.addfile(file, io.BytesIO(content))


def _make_swap(path: Path) -> None:
    path.touch(0o600)
    os.truncate(path, SWAP_BYTES)
    subprocess.run(["/usr/sbin/mkswap", "--quiet", path], check=True, capture_output=True)


def _has_kvm() -> bool:
    """Without the CPU's help it is a software KVM, such as PVM, in which a stock kernel hangs."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return os.access("/dev/kvm", os.R_OK | os.W_OK) and ("vmx" in flags or "svm" in flags)


def _qemu_command(image: Path, scratch: Path) -> list[str]:
    kvm = ["-accel", "kvm"] if _has_kvm() else []
    # With a thread for each CPU, the guest can spin for good when its kernel patches its own code.
    emulation = ["-accel", "tcg,thread=single"]
    command = ["qemu-system-x86_64", *kvm, *emulation, "-smp", "2", "-m", "2G"]
    # Emulating the features of `max` makes each page fault nearly three times slower.
    command += ["-cpu", "qemu64"]
    command += ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]
    command += ["-kernel", f"{image}/kernel", "-initrd", f"{image}/initrd"]
    command += ["-append", KERNEL_ARGUMENTS, "-serial", f"file:{CONSOLE_LOG}"]
    for disk in (f"{image}/disk,snapshot=on", f"{scratch}/payload", f"{scratch}/swap"):
        command += ["-drive", f"if=virtio,format=raw,cache=unsafe,file={disk}"]
    command += ["-device", "virtio-serial"]
    ports = {"output": "/dev/stdout", "reports": scratch / "reports", "status": scratch / "status"}
    for name, path in ports.items():
        command += ["-chardev", f"file,id={name},path={path}"]
        command += ["-device", f"virtserialport,chardev={name},name={name}"]
    return command


def print_bytes(chunk: bytes) -> None:
    sys.stdout.buffer.write(chunk)
    sys.stdout.buffer.flush()


def _stream(
    command: list[str], write: Callable[[bytes], None], timeout_seconds: float | None
) -> None:
    # QEMU reopens /dev/stdout, which would truncate a log file, so it gets a pipe.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        assert qemu.stdout
        watchdog = threading.Timer(timeout_seconds or threading.TIMEOUT_MAX, qemu.kill)
        watchdog.daemon = True
        watchdog.start()
        # This may be a thread that is not waited for.
        atexit.register(qemu.terminate)
        try:
            while chunk := os.read(qemu.stdout.fileno(), 65536):
                write(chunk)
        finally:
            watchdog.cancel()
            qemu.terminate()


def run(
    command: str,
    files: Mapping[PurePath, bytes] = {},
    write: Callable[[bytes], None] = print_bytes,
    timeout_seconds: float | None = None,
    clean_with: str = "",
) -> int:
    """Returns the command's status, and copies what it left in REPORTS_IN_GUEST to build/.

    With `clean_with` the guest has nothing of halter's, but apt can satisfy those relations.
    """
    image = cached_image(clean_with)
    with tempfile.TemporaryDirectory(prefix="halter-guest-") as folder:
        scratch = Path(folder)
        contents = {**files, CHECKOUT_IN_GUEST / "command": command.encode()}
        _pack(scratch / "payload", contents, clean=bool(clean_with))
        _make_swap(scratch / "swap")
        (scratch / "status").touch()
        _stream(_qemu_command(image, scratch), write, timeout_seconds)

        status = (scratch / "status").read_text()
        if not status:
            console = CONSOLE_LOG.read_text(errors="replace") if CONSOLE_LOG.exists() else ""
            raise GuestError(f"the guest died or ran out of time. Its console:\n{console[-4000:]}")
        with tarfile.open(scratch / "reports") as reports:
            for member in reports:
                if report := reports.extractfile(member):
                    (CHECKOUT / "build" / Path(member.name).name).write_bytes(report.read())
        return int(status)


if __name__ == "__main__":
    try:
        if sys.argv[1:]:
            sys.exit(run(sys.argv[1]))
        cached_image()
    except GuestError as error:
        sys.exit(f"dev: {error}")
