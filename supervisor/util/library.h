/*
 * The program loads most of its libraries when it first calls them; see supervisor/lazy/. In any
 * other program they are linked as usual, and there is nothing to load.
 */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

/*
 * Loads now, by the start of its name ("libsqlite3"), or all of them for "". This is for where a
 * failure has to be returned, or a later moment would be a bad one.
 */
int library_load(const char *name, struct error *error);
/* Loads all, and adds the path of each that the program needs, with the dynamic loader's. */
int library_list(struct strings *paths, struct error *error);
bool library_is_loader(const char *path);
/* The exit status of a process whose first call to a library cannot load it. */
void library_fail_with(int status);
