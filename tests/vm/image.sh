#!/usr/bin/env bash
# image.sh FOLDER KERNEL_PACKAGE [RELATIONS]
#
# Builds the guest's disk, kernel and initramfs in the folder. Needs root. With RELATIONS, as in a
# package's Depends, the guest has none of the tests' tools, and its apt can install those offline.
# The cache is keyed by this file's contents, so whatever changes often belongs in root/ instead.
set -euo pipefail

out=$1 kernel=$2 relations=${3-}
tree=$out/tree
trap 'rm -rf --one-file-system "$tree"' EXIT

packages=("$kernel" systemd systemd-sysv udev dbus libpam-systemd)
hooks=()
if [[ $relations ]]; then
    export relations
    # shellcheck disable=SC2016 # As below.
    hooks+=(--customize-hook='mkdir -p "$1/srv/packages/partial"
        chroot "$1" apt-get -qq -o Dir::Cache::archives=/srv/packages satisfy --download-only "$relations"
        cd "$1/srv/packages" && dpkg-scanpackages . >Packages')
else
    packages+=(
        dbus-user-session
        libproc2-0 libsystemd0 libncursesw6 libbpf1 libsqlite3-0 libjansson4 libseccomp2 libsodium23
        python3 python3-pytest python3-pytest-timeout iproute2 procps sqlite3 strace tmux
        podman crun catatonit uidmap bubblewrap apparmor
    )
fi

unused=('/usr/share/'{doc,locale,man}'/*' '/lib/modules/*/kernel/sound/*')
unused+=('/lib/modules/*/kernel/drivers/'{gpu,infiniband,media,net/ethernet,net/wireless,scsi}'/*')

# AppArmor is there for its parser: no profile is loaded unless a test loads one.
# Probing for hardware that is not there is most of an emulated boot, so the initramfs gets a list.
# shellcheck disable=SC2016 # mmdebstrap passes the tree to each hook as $1.
mmdebstrap --variant=apt --include="${packages[*]}" \
    "${unused[@]/#/--dpkgopt=path-exclude=}" --dpkgopt=force-unsafe-io \
    --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
        printf "MODULES=list\nRESUME=none\n" >"$1/etc/initramfs-tools/conf.d/guest"
        printf "%s\n" virtio_pci virtio_blk virtio_console ext4 >"$1/usr/share/initramfs-tools/modules.d/guest"' \
    --customize-hook='chroot "$1" useradd --create-home --uid 1000 tester
        chroot "$1" useradd --create-home --uid 1001 nocpu
        chroot "$1" systemctl mask apparmor.service
        chroot "$1" systemd-machine-id-setup' \
    "${hooks[@]}" bookworm "$tree"

echo guest >"$tree/etc/hostname"
echo '127.0.0.1 localhost guest' >"$tree/etc/hosts"
: >"$tree/etc/resolv.conf"
[[ -z $relations ]] || echo 'deb [trusted=yes] file:/srv/packages ./' >"$tree/etc/apt/sources.list"

# Unpacking before systemd starts lets it find halter's units as it would on an installed system.
cat >"$tree/usr/local/sbin/unpack-and-boot" <<'INIT'
#!/bin/sh
set -e
tar --extract --file /dev/vdb --directory / --keep-directory-symlink --no-overwrite-dir
exec /lib/systemd/systemd
INIT
chmod +x "$tree/usr/local/sbin/unpack-and-boot"

cp "$tree"/boot/vmlinuz-* "$out/kernel"
cp "$tree"/boot/initrd.img-* "$out/initrd"
mke2fs -q -t ext4 -d "$tree" "$out/disk" 4G >/dev/null
chmod a+r "$out"/{kernel,initrd,disk}
