/* base/cleanup.h: resources that are released when their scope ends.
 * GLib's own types use g_autoptr and g_autofree; these macros serve everything else. */
#pragma once
#include <dirent.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "base/collections.h"

/* Lets AUTO(fn) release a `type *`. fn is not called on NULL. */
#define DEFINE_AUTO(type, fn)                                                                      \
	__attribute__((unused)) static inline void auto_##fn(type **variable) /* NOLINT */         \
	{                                                                                          \
		if (*variable)                                                                     \
			(void)fn(*variable);                                                       \
	}

/* Initialise such a variable where it is declared, and keep goto out of its function. */
#define AUTO(fn) __attribute__((cleanup(auto_##fn), unused))

/* Hands a pointer on, so that its AUTO variable no longer releases it. */
#define MOVE(pointer) g_steal_pointer(&(pointer))
#define MOVE_FD(fd) g_steal_fd(&(fd))

/* AUTO(close) int fd: negative values are left alone. */
static inline void auto_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

DEFINE_AUTO(DIR, closedir)
DEFINE_AUTO(FILE, fclose)
