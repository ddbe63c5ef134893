#include "memory/maps.h"

#include <fcntl.h>

#include "proc/files.h"
#include "proc/root.h"

GArray *maps_read(struct process *process)
{
	g_autofree char *text = process_read_maps(process);
	return maps_parse(text);
}

int maps_open_file(struct process *process, uint64_t start, uint64_t end)
{
	AUTO(close)
	int path_fd = process_open_file(process, proc_mapped_file_name(start, end).text, O_PATH);
	return path_fd < 0 ? path_fd : root_reopen(path_fd);
}
