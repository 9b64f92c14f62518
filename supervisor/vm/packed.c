#include "vm/packed.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/program.h"
#include "util/text.h"

#define TOOL_PATH "/usr/bin:/bin:/usr/local/bin"

const char *packed_find_tool(const char *bytes, size_t length)
{
    static const char *const magics[][2] = {{"\xfd\x37\x7a\x58", "xz"},
                                            {"\x28\xb5\x2f\xfd", "zstd"},
                                            {"\x1f\x8b", "gzip"},
                                            {"\x02\x21\x4c\x18", "lz4"}};

    for (size_t i = 0; i < ARRAY_SIZE(magics); i++)
        if (length > 4 && memcmp(bytes, magics[i][0], strlen(magics[i][0])) == 0)
            return magics[i][1];
    return NULL;
}

int packed_unpack(const char *tool, const char *bytes, size_t length, struct buffer *out)
{
    cleanup_close int in_fd = memfd_create("packed", MFD_CLOEXEC);
    char program[PATH_MAX];
    int ends[2];
    pid_t pid;
    int r = program_find(tool, TOOL_PATH, program);

    if (r == 0)
        r = in_fd < 0 ? negative_errno() : fd_write_all(in_fd, bytes, length);
    if (r < 0 || lseek(in_fd, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return r < 0 ? r : negative_errno();
    r = program_start(&pid, (char *[]){program, "-dcq", NULL}, (char *[]){NULL},
                      (int[]){in_fd, ends[1], -1});
    close(ends[1]);

    bool started = r == 0;
    int status = 0; /* and stays so if the caller has left SIGCHLD ignored */

    if (started)
        r = fd_read_at_most(ends[0], out, UNPACKED_MAX_BYTES);
    close(ends[0]);
    if (started)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return r == 0 && status != 0 ? -EBADMSG : r;
}
