/* top/notices.h: holds what is logged while the screen is taken, which stderr would spoil. */
#pragma once
#include <glib.h>

struct notices {
	GAsyncQueue *incoming;
	GPtrArray *history; /* char *: the latest, oldest first */
	int wake_fd;	    /* an eventfd */
};

void notices_divert(struct notices *notices, int wake_fd);

/* Moves new ones to the history, and returns the last of them, or NULL. */
const char *notices_collect(struct notices *notices);

/* Gives logging back to stderr, and repeats the history there. */
void notices_release(struct notices *notices);
