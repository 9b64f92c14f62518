#!/bin/sh
# Usage: list.sh ARCHIVE LIBRARY...
# Prints a line for stubs.S for each function of the libraries that the archive calls.
set -eu
export LC_ALL=C

wanted=$(readelf --wide --syms "$1" | awk '$7 == "UND" { print $8 }' | sort -u | tr '\n' ' ')
shift
for library; do
    # Some are a linker script, which names the real one first.
    real=$(head -c 200 "$library" | sed -n '1s/^INPUT *( *\([^ )]*\).*/\1/p')
    [ -z "$real" ] || library=$(dirname "$library")/$(basename "$real")
    soname=$(readelf --dynamic "$library" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p')
    [ -n "$soname" ] || exit 1
    readelf --wide --dyn-syms "$library" | awk -v soname="$soname" -v wanted=" $wanted" '
        ($4 == "FUNC" || $4 == "IFUNC") && $7 != "UND" {
            split($8, part, "@@")
            if (index(wanted, " " part[1] " "))
                print "lazy " soname ", " part[1] ", " part[2]
        }'
done
