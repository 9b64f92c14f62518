#!/bin/sh
# Prints each policy file as the C initialiser {"name", "text"}.
set -eu

for file; do
    printf '{"%s", ""\n' "$(basename "$file" .conf)"
    sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$file"
    echo '},'
done
