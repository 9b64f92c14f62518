; pages.py writes the title, NAME, COMMANDS and SEE ALSO.

# SYNOPSIS

*halter* _COMMAND_ [_OPTIONS_]++
*halter help* [_COMMAND_ | *--json*]++
*halter --version*

# DESCRIPTION

halter is a resource monitor and kill supervisor. It is for running an AI agent, or the code that
one writes, on a machine that you care about. It starts a job in a cgroup with hard limits, records
every program, file and connection, stops whatever breaks your rules, and fences the job in if you
ask.

Begin with *halter-run*(1). *halter doctor* says what this host can enforce. *halter help --json*
describes every command and option as one object.

; COMMANDS

# EXIT STATUS

A command that fails exits 125, but for *gate*, which exits 2. *halter-running*(7) has the status
for each way in which a job can end.

# ENVIRONMENT

*HALTER_STATE_DIR*
	The folder of records.

*HALTER_TRACER_SOCKET*
	The tracer's socket, for jobs and for the tracer alike.

*HALTER_BPF_LOG*
	If 1, the tracer shows why the kernel refuses its programs.

*NO_COLOR*
	If set, the dashboard uses no colour.

*XDG_CONFIG_HOME*, *XDG_STATE_HOME*
	Replace _~/.config_ and _~/.local/state_ below.

# FILES

_~/.config/halter/_, _/etc/halter/_
	Policies, as _NAME.conf_, and in _watch.d/_ those of *halter-watch*(1).

_~/.local/state/halter/_, _/var/lib/halter/_
	The records of an ordinary user, and of root.

_/run/halter/tracer.sock_
	The tracer's socket.
