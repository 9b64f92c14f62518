#!/bin/sh
# Takes pairs of NAME and FILE, and prints assembly that has each file from NAME to NAME_end.
set -eu

echo '.section .note.GNU-stack, "", %progbits'
echo '.section .rodata'
while [ $# -gt 0 ]; do
    printf '.global %s, %s_end\n%s: .incbin "%s"\n%s_end:\n' "$1" "$1" "$1" "$2" "$1"
    shift 2
done
