/* service/config_values.h: how each type of value in the configuration is read and written. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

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

extern const struct value_type size_value, sampling_value, time_value, count_value, text_value,
	path_value, paths_value, allocator_value, address_value, globs_value, cgroup_globs_value,
	cmdline_globs_value, pids_value, users_value, mode_value, budget_value, growth_value,
	switch_value;

struct listen_address {
	struct sockaddr_storage address;
	socklen_t length; /* 0 when HTTP is off */
};

char *listen_address_text(const struct listen_address *listen); /* "127.0.0.1:9464" */
