/* proc/root.h: opening files that a target controls. */
#pragma once

/* Opens a regular file for reading, as if root_fd were "/": no link or ".." leads out of it.
 * FIFOs, devices and directories are refused without being opened. Returns a descriptor or a
 * negative errno. */
int root_open(int root_fd, const char *path);

/* The same checks for what an O_PATH descriptor names, which stays open. */
int root_reopen(int path_fd);
