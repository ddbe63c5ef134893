/* read_pages PID: reads the pages that a look reads, the way that it does, and does nothing else.
 */
#include <inttypes.h>

#include "memory/live_memory.h"

int main(int argc, char **argv)
{
	AUTO(memory_view_close) struct memory_view *memory = NULL;
	struct error err;

	if (argc != 2 ||
	    live_memory_of_running(strtoul(argv[1], NULL, 10), NULL, &err, &memory) < 0)
		return 1;
	FOR_EACH(const struct span, run, memory->runs) {
		for (uint64_t at = run->start; at < run->end; at = memory->buffered.end) {
			if (!memory_view_buffer(memory, at, run->end))
				return 1;
		}
	}
	printf("%" PRIu64 "\n", spans_bytes(memory->runs));
	return 0;
}
