/* top/actions.h: what each key does. */
#pragma once
#include "top/screen.h"

struct action {
	int keys[3];
	int argument;	       /* for `run` */
	const char *key_names; /* with `help`; NULL if the row above speaks for this one */
	const char *help;
	void (*run)(struct screen *screen, int argument);
};

/* Ends with one that has no `run`. Views and metrics have their keys in their own tables. */
extern const struct action actions[];

void action_handle_key(struct screen *screen, int key);
