/*
 * The leader of the session of a command that has a terminal of its own. It stands in for the shell
 * that would otherwise be there. If the command itself led, Ctrl-Z would do nothing, and its exit
 * would send SIGHUP to what it had started in the background.
 */
#pragma once

/*
 * For a session leader with all signals blocked, and the terminal as its standard input. Returns
 * in a child that has the foreground. The caller passes signals on to it, and ends as it does.
 */
int leader_fork(void);
