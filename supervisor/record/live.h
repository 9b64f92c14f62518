/*
 * The mark of a live job: the file live/ID in the store, locked for as long as its supervisor
 * lives. It holds what someone else would need in order to clean up after the job.
 */
#pragma once

#include "halter/record.h"

/* Returns the locked marker. */
int live_claim(const struct store *store, const char *id, struct error *error);
void live_write(int marker_fd, const char *text);
/* Removes and closes the marker. */
void live_release(const struct store *store, const char *id, int *marker_fd);

/* The job's control socket, live/ID.sock. Its path may be longer than a socket's address can be. */
int live_listen(const struct store *store, const char *id);
int live_connect(const char *record_path);
/* The same for its gate, live/ID.gate. */
int live_listen_gate(const struct store *store, const char *id);
int live_connect_gate(const char *record_path);
/* Removes both. */
void live_remove_socket(const struct store *store, const char *id);

/*
 * A supervisor also locks a byte of the folder, for as long as it keeps the descriptor that it gets
 * here. One system call then rules its job out of a search for dead ones, where a marker takes five
 * and a cold inode. A job that is not present may live all the same.
 */
int live_show_presence(const struct store *store, const char *id);
int live_open_folder(const struct store *store);
bool live_is_present(int folder_fd, const char *id);

/* Whether the supervisor of the record at this path is alive. */
bool live_is_held(const char *record_path);

/*
 * Takes over the marker of a dead supervisor, after waiting for anyone else who has. Gives
 * -EBUSY for a live job, and -ENOENT once it has been cleaned up.
 */
int live_inherit(const struct store *store, const char *id);
