#include "util/tool.h"

#include "util/file.h"
#include "util/text.h"

#define USUAL_FOLDERS "/usr/local/bin:/usr/bin:/bin"

/* A relative folder on PATH could be one that an earlier job has written in. */
int tool_find(const char *name, char path[PATH_MAX], struct error *error)
{
    const char *folders = getenv("PATH");

    if ((folders && program_find(name, folders, path) == 0 && *path == '/') ||
        program_find(name, USUAL_FOLDERS, path) == 0)
        return 0;
    return error_set(error, -ENOENT, "%s is not installed; `apt install %s` gets it", name, name);
}
