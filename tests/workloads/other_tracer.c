/* other_tracer PID FILE OFFSET...: counts hits of uprobes as other tools place them, without a look
 * at the process's code. Prints the counts at the end of its input. Offsets are hexadecimal,
 * and end with %return for a return probe. */
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "workload.h"

#define FIRST_OFFSET 3

int main(int argc, char **argv)
{
	int events[8];
	char line[16];
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	REQUIRE(type && fgets(line, sizeof(line), type) && fclose(type) == 0);
	REQUIRE(argc > FIRST_OFFSET && argc - FIRST_OFFSET <= (int)LENGTH(events));
	long pid = strtol(argv[1], NULL, 10);
	REQUIRE(pid > 0);

	for (int i = FIRST_OFFSET; i < argc; i++) {
		struct perf_event_attr probe = { .type = strtol(line, NULL, 10),
						 .size = sizeof(probe),
						 .config = strstr(argv[i], "%return") != NULL,
						 .uprobe_path = (uintptr_t)argv[2],
						 .probe_offset = strtol(argv[i], NULL, 16) };
		events[i - FIRST_OFFSET] =
			(int)syscall(SYS_perf_event_open, &probe, pid, -1, -1, 0);
		REQUIRE(events[i - FIRST_OFFSET] >= 0);
	}
	dprintf(STDOUT_FILENO, "attached\n");
	read_line(line, sizeof(line));

	for (int i = FIRST_OFFSET; i < argc; i++) {
		uint64_t hits;
		REQUIRE(read(events[i - FIRST_OFFSET], &hits, sizeof(hits)) == sizeof(hits));
		printf("%lu\n", hits);
	}
	return 0;
}
