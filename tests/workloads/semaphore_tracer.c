/* semaphore_tracer FILE OFFSET: until the end of its input, holds a uprobe for itself alone, with a
 * semaphore as USDT probes have. The offset is hexadecimal. */
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "workload.h"

/* In the file's header, which is never writable, so the kernel changes nothing. */
#define SEMAPHORE_OFFSET 2ULL

int main(int argc, char **argv)
{
	char line[16];
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	REQUIRE(argc == 3 && type && fgets(line, sizeof(line), type) && fclose(type) == 0);

	struct perf_event_attr probe = { .type = strtol(line, NULL, 10),
					 .size = sizeof(probe),
					 .config = SEMAPHORE_OFFSET << 32,
					 .uprobe_path = (uintptr_t)argv[1],
					 .probe_offset = strtol(argv[2], NULL, 16) };
	REQUIRE(syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) >= 0);
	dprintf(STDOUT_FILENO, "attached\n");
	read_line(line, sizeof(line));
	return 0;
}
