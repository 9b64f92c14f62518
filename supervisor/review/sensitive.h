/* Files that a job should have a reason to touch. docs/review.md lists the kinds. */
#pragma once

#include <stdbool.h>

bool path_holds_credentials(const char *path);
/* Whether what is written there runs later by itself, or lets someone in. */
bool path_is_startup(const char *path);
