#!/usr/bin/env bash
# arm64.sh PACKAGE...
#
# Compiles everything for arm64 in build/arm64, and runs the unit tests under qemu-user. The
# libraries named are only unpacked, so dpkg needs no second architecture.
set -euo pipefail

folder=$PWD/build/arm64
sysroot=$folder/sysroot

if [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]]; then
    rm -rf "$folder"
    # /lib is /usr/lib, as on an installed system.
    mkdir -p "$sysroot/usr/lib"
    ln --symbolic usr/lib "$sysroot/lib"
    mmdebstrap --variant=extract --architectures=arm64 --format=tar --include="$*" bookworm - |
        tar --extract --directory "$sysroot" --exclude=./dev --no-same-owner --keep-directory-symlink
    # A link such as libz.so -> /lib/... would lead to this machine's own files.
    find "$sysroot" -lname '/*' -printf '%l\n%p\n' | while read -r target && read -r link; do
        ln --symbolic --force --no-dereference "$sysroot$target" "$link"
    done
    echo "$*" >"$folder/packages"
fi

printf "[constants]\nsysroot = '%s'\n" "$sysroot" >"$folder/sysroot.ini"
[[ -f $folder/build.ninja ]] ||
    meson setup --cross-file "$folder/sysroot.ini" --cross-file tests/cross/arm64.ini \
        -Dtests=enabled -Dman=enabled "$folder"
ninja -C "$folder"
meson test -C "$folder" --timeout-multiplier 10 --print-errorlogs

# The program itself, for its stubs that load a library on first use: they are in assembly.
halter=(qemu-aarch64 -L "$sysroot" "$folder/halter")
export HALTER_STATE_DIR=$folder/state
"${halter[@]}" verify tests/e2e/records/format-2.db
TERM=xterm "${halter[@]}" replay tests/e2e/records/format-2.db >/dev/null
"${halter[@]}" policy --rule 'deny if tool Bash command ~ ^sudo' >/dev/null
if readelf --dynamic "$folder/halter" | grep 'NEEDED.*sqlite'; then
    echo "cross: the libraries were linked, and not left until first use" >&2
    exit 1
fi
