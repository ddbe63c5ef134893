#include "memory/maps.h"

#include <fcntl.h>
#include <inttypes.h>

#include "proc/root.h"

GArray *maps_read(struct process *process)
{
	g_autofree char *text = process_read_maps(process);
	return maps_parse(text);
}

int maps_open_file(struct process *process, uint64_t start, uint64_t end)
{
	g_autofree char *name = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, start, end);
	AUTO(close) int path_fd = process_open_file(process, name, O_PATH);
	return path_fd < 0 ? path_fd : root_reopen(path_fd);
}
