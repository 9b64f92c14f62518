#!/usr/bin/env bash
# Runs in a guest that has never seen halter. Prints "passed NAME" after each step.
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND"' ERR
set -o errtrace
export DEBIAN_FRONTEND=noninteractive
package=/srv/halter.deb

# In a real login session, whose manager starts after the installation.
as_user() (
    echo "$BASHPID" >"$(echo /sys/fs/cgroup/user.slice/user-2000.slice/session-*.scope)/cgroup.procs"
    cd /home/newcomer
    exec setpriv --reuid=2000 --regid=2000 --clear-groups --reset-env \
        env XDG_RUNTIME_DIR=/run/user/2000 "$@"
)

# has PATTERN COMMAND...: the command succeeds, and its output matches.
has() {
    local output
    output=$("${@:2}")
    [[ $output =~ $1 ]] || { echo "no '$1' in: $output" && false; }
}

tracer_pid() {
    systemctl show --value --property=MainPID halter-tracer.service
}

leftovers() {
    find / /run -xdev \( -path /opt/halter -o -path /home -o -path /srv \) -prune -o -iname '*halter*' -print
    find /sys/fs/cgroup -name user.slice -prune -o -name '*halter*' -print
    systemctl list-units --all --legend=no 'halter*'
    grep -s halter /proc/[0-9]*/comm || true
}

the_guest_starts_without_halter_or_its_libraries() {
    has '^$' leftovers
    has '^$' find /usr/lib -name 'libsodium*' -o -name 'libbpf*' -o -name 'libjansson*'
}

installing_gives_an_ordinary_user_a_limited_traced_job() {
    apt-get -qq update
    apt-get -qq install "$package" >/dev/null
    useradd --create-home --uid 2000 newcomer
    systemctl start login@newcomer.service

    as_user halter run --memory 32M --cpu 90% --pids 20 --require cgroup,trace -- tail /dev/zero || true
    has '"verdict":"memory".*"cgroup":"systemd","trace":"bpf"' as_user halter show last --json
    has 'open +/dev/zero' as_user halter events last --kind open
}

every_library_that_is_loaded_late_is_there() {
    has '^fenced$' as_user halter run --policy strict -- echo fenced
    has 'fenced' as_user env TERM=xterm halter replay last
    as_user halter gate --rule 'deny if tool Bash command ~ ^sudo' <<<'{"tool_name": "Read"}'
}

nothing_is_adopted_or_removed_unasked() {
    has $'^disabled\ndisabled$' sh -c '! systemctl is-enabled halter-watch.service halter-gc.timer'
}

an_upgrade_leaves_a_running_job_whole() {
    local old_tracer
    as_user mkfifo go
    as_user halter run -d --name long --memory 64M --require cgroup,trace \
        --rule 'deny if exec /usr/bin/id' -- sh -c 'read -r _ <go; id; cat /etc/hostname'
    old_tracer=$(tracer_pid)

    dpkg --install "$package" >/dev/null
    has 'deleted' readlink "/proc/$old_tracer/exe"
    has '^inside$' as_user halter exec long -- echo inside
    has '^beside$' as_user halter run --require trace -- echo beside
    as_user sh -c 'echo >go'

    has '"verdict":"ok".*"lost":0,"gaps":0' as_user halter wait long --json
    has 'open +/etc/hostname' as_user halter events long --kind open
    has 'deny' as_user halter events long --kind action
    as_user halter verify long

    timeout 60 tail --pid="$old_tracer" --follow /dev/null
    as_user halter run --require trace -- true
    has '^/usr/bin/halter$' readlink "/proc/$(tracer_pid)/exe"
}

purging_leaves_nothing_but_the_users_own_records() {
    halter run --memory 64M --require cgroup,trace -- true
    systemctl enable --now halter-watch.service halter-gc.timer

    apt-get -qq purge halter >/dev/null
    has '^$' leftovers
    has '\.db' ls /home/newcomer/.local/state/halter
}

for step; do
    "$step"
    echo "passed $step"
done
