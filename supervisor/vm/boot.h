/* The first steps of a guest's init. */
#pragma once

#include "util/error.h"

/* Loads the modules, and returns the serial port. */
int boot_open_port(struct error *error);
/* Makes the host's export the root, with the guest's own /dev, /proc and /sys. */
int boot_enter_root(struct error *error);
/* Has the guest keep what it reads of a folder, and so miss the host's changes to it. */
void boot_cache_folder(const char *path);
