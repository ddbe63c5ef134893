/* Prints an event log's frames as libsysprof-capture's own reader gives them, a line each. */
#include <inttypes.h>
#include <stdio.h>
#include <sysprof-capture.h>

static bool print_allocation(const SysprofCaptureAllocation *block)
{
	if (!block)
		return false;
	printf("block %d %d %d %" PRId64 " %" PRIu64 " %" PRId64 " %" PRIu64 "\n", block->frame.pid,
	       block->tid, block->frame.cpu, block->frame.time, block->alloc_addr,
	       block->alloc_size, block->n_addrs ? block->addrs[0] : 0);
	for (unsigned i = 0; i < block->n_addrs; i++) {
		if ((block->addrs[i] & SYSPROF_CAPTURE_JITMAP_MARK) == SYSPROF_CAPTURE_JITMAP_MARK)
			printf("uses %" PRIu64 "\n", block->addrs[i]);
	}
	return true;
}

static bool print_jitmap(const SysprofCaptureJitmap *jitmap)
{
	SysprofCaptureJitmapIter each;
	SysprofCaptureAddress word;
	const char *name;

	if (!jitmap)
		return false;
	sysprof_capture_jitmap_iter_init(&each, jitmap);
	while (sysprof_capture_jitmap_iter_next(&each, &word, &name))
		printf("name %" PRIu64 " %s\n", word, name);
	return true;
}

static bool print_map(const SysprofCaptureMap *map)
{
	return map && printf("map %d %" PRIu64 " %" PRIu64 " %s\n", map->frame.pid, map->start,
			     map->end, map->filename);
}

static bool print_process(const SysprofCaptureProcess *process)
{
	return process && printf("process %d %s\n", process->frame.pid, process->cmdline);
}

static bool print_frame(SysprofCaptureReader *reader, SysprofCaptureFrameType type)
{
	switch (type) {
	case SYSPROF_CAPTURE_FRAME_ALLOCATION:
		return print_allocation(sysprof_capture_reader_read_allocation(reader));
	case SYSPROF_CAPTURE_FRAME_MAP:
		return print_map(sysprof_capture_reader_read_map(reader));
	case SYSPROF_CAPTURE_FRAME_JITMAP:
		return print_jitmap(sysprof_capture_reader_read_jitmap(reader));
	case SYSPROF_CAPTURE_FRAME_PROCESS:
		return print_process(sysprof_capture_reader_read_process(reader));
	case SYSPROF_CAPTURE_FRAME_METADATA:
		return sysprof_capture_reader_read_metadata(reader);
	default:
		return sysprof_capture_reader_skip(reader);
	}
}

int main(int argc, char **argv)
{
	SysprofCaptureReader *reader = argc == 2 ? sysprof_capture_reader_new(argv[1]) : NULL;
	SysprofCaptureFrameType type;

	if (!reader)
		return 1;
	while (sysprof_capture_reader_peek_type(reader, &type)) {
		if (!print_frame(reader, type))
			return 1;
	}
	sysprof_capture_reader_unref(reader);
	return 0;
}
