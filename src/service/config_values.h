/* service/config_values.h: every key of the configuration: how it is read and written. */
#pragma once
#include "service/config.h"

struct config_key;

struct value_type {
	int (*read)(const struct config_key *key, const char *text, struct error *err, void *field);
	/* Appends a line for each value that the field has. */
	void (*write)(const struct config_key *key, const void *field, GString *out);
	bool repeats;
};

struct config_key {
	const char *name;
	const struct value_type *type;
	size_t offset;	    /* of its field, in struct config or struct watch */
	const char *preset; /* the default, or NULL */
	uint64_t least;
	uint64_t most;
};

/* Both end with a NULL name. */
extern const struct config_key daemon_keys[];
extern const struct config_key watch_keys[];

char *listen_address_text(const struct listen_address *listen); /* "127.0.0.1:9464" */
