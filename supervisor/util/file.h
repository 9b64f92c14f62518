/* Small files and descriptors. Failures are negative errnos. */
#pragma once

#include <fcntl.h>
#include <limits.h>

#include "util/buffer.h"

/* Replaces the buffer's contents with all that the descriptor or file holds. */
int fd_read_all(int fd, struct buffer *out);
/* Gives -EFBIG if there is more. */
int fd_read_at_most(int fd, struct buffer *out, size_t most);
int file_read_all(int dir_fd, const char *name, struct buffer *out);

/* One read from the start into a fixed array, NUL-terminated: enough for a kernel counter. */
int fd_read_text(int fd, char *text, size_t size);
int file_read_text(int dir_fd, const char *name, char *text, size_t size);
/* A file of one number. "max" reads as UINT64_MAX. */
int file_read_number(int dir_fd, const char *name, uint64_t *number);

/* One write to an existing file, as the kernel's control files want it. */
int file_printf(int dir_fd, const char *name, const char *format, ...) PRINTF_LIKE(3);

/* A new file in memory with these contents, to be read from its start. */
int fd_from_buffer(const struct buffer *contents);
/* Writes everything, waiting if the descriptor is a full non-blocking one. */
int fd_write_all(int fd, const void *data, size_t length);
/* Returns 1 once there is something to read, 0 at the monotonic deadline. */
int fd_wait_readable(int fd, uint64_t deadline_usec);

/* Points a descriptor at /dev/null. */
int fd_silence(int fd);
/* Adds, as ints, what the caller passed above standard error: all that is not close-on-exec. */
void fd_list_inherited(struct buffer *fds);
/* Closes those, and frees the list. */
void fd_close_listed(struct buffer *fds);
/* Lets this process open as many files as its hard limit allows. */
void fd_raise_limit(void);
bool fd_is_cgroup(int fd);
bool fd_same_file(int a_fd, int b_fd);
/* Symlinks are followed. */
bool file_is_same(const char *a, const char *b);

/* Opens the folder anew, to read its entries. */
DIR *directory_list(int dir_fd);
int directory_create(const char *path, mode_t mode);
/* Gives false, and "", if there is no such link. */
bool link_read(int dir_fd, const char *name, char target[PATH_MAX]);
