/* service/config.h: the configuration file, checked and converted. docs/service.md has the keys. */
#pragma once
#include "service/config_values.h"
#include "service/watch.h"

#define CONFIG_DEFAULT_PATH "/etc/heapwatch/heapwatch.conf"
#define CONFIG_DEFAULT_SOCKET "/run/heapwatch/control.sock"
#define CONFIG_MAX_WATCHES 64

struct config {
	char *state_dir;
	char *socket;
	char *group; /* may use the socket, besides root */
	struct listen_address listen;
	uint64_t interval_ns;
	uint64_t keep_ns;
	uint64_t max_disk_bytes;
	uint64_t max_memory_bytes;
	GPtrArray *watches; /* struct watch *, in the file's order */
};

/* An error starts with the path and, where one is to blame, the line. */
int config_load(const char *path, struct error *err, struct config **out);
int config_parse(const char *path, const char *text, size_t length, struct error *err,
		 struct config **out);
void config_free(struct config *config);
DEFINE_AUTO(struct config, config_free)

/* For one that takes the place of `earlier`, before it is shared: pids keep their processes. */
void config_inherit(struct config *config, const struct config *earlier);

/* Tells of lines that are valid, but cannot match. */
void config_log_doubts(const struct config *config);

/* Every setting in force, defaults included, as a file that reads back the same. */
char *config_describe(const struct config *config);
