/* collect/requirements.h: what the probes need of this machine and this user. */
#pragma once
#include "base/error.h"

struct requirement {
	const char *name;
	const char *when_met;
	int (*check)(struct error *err);
};

/* In the order that gives the truest cause first. Ends with a NULL name. */
extern const struct requirement requirements[];

int requirements_check(struct error *err);
