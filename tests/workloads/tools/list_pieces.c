/* list_pieces [--stopped] PID [FILE]: walks a process's heaps, and prints their totals as JSON.
 *
 * FILE gets three words for each piece: its start, its end and its enum piece_kind. An area is
 * written likewise, with AREA_RECORD for its kind. The caller stops the process for --stopped.
 */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/collections.h"
#include "heap/walk.h"
#include "memory/live_memory.h"

#define AREA_RECORD (PIECE_UNREAD + 1)

static const char *const kind_names[] = {
	[PIECE_BLOCK] = "block",   [PIECE_FREE] = "free",  [PIECE_RETURNABLE] = "returnable",
	[PIECE_UNREAD] = "unread", [AREA_RECORD] = "area",
};

struct total {
	uint64_t count;
	uint64_t bytes;
	uint64_t resident_bytes;
};

struct listing {
	struct walk_sink walk;
	const struct memory_view *memory;
	FILE *file;
	struct span resident; /* the last one that a piece began in */
	const char *allocator;
	struct total totals[G_N_ELEMENTS(kind_names)];
	GString *arenas;
};

static void record(struct listing *listing, unsigned kind, struct span span)
{
	struct total *total = &listing->totals[kind];

	total->count++;
	total->bytes += span.end - span.start;
	if (span.start >= listing->resident.start && span.end <= listing->resident.end) {
		total->resident_bytes += span.end - span.start;
	} else {
		const struct span *resident = spans_find(listing->memory->resident, span.start);
		listing->resident = resident ? *resident : listing->resident;
		total->resident_bytes += spans_overlap(listing->memory->resident, span);
	}
	if (listing->file)
		fwrite((uint64_t[]){ span.start, span.end, kind }, sizeof(uint64_t), 3,
		       listing->file);
}

static void on_arena(struct heap_sink *sink, struct arena_facts arena)
{
	GString *arenas = ((struct listing *)sink)->arenas;

	g_string_append_printf(
		arenas, "%s{\"number\": %u, \"threads\": %" PRId64 ", \"decay_ms\": %" PRId64 "}",
		arenas->len ? ", " : "", arena.number, arena.threads, arena.decay_ms);
}

static void on_area(struct heap_sink *sink, struct span area, uint32_t arena G_GNUC_UNUSED)
{
	record((struct listing *)sink, AREA_RECORD, area);
}

static void on_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	record((struct listing *)sink, kind, piece);
}

static void print_allocator(struct listing *listing)
{
	printf("\"%s\": {", listing->allocator);
	for (size_t i = 0; i < G_N_ELEMENTS(kind_names); i++) {
		struct total *total = &listing->totals[i];
		printf("\"%s\": {\"count\": %" PRIu64 ", \"bytes\": %" PRIu64
		       ", \"resident\": %" PRIu64 "}, ",
		       kind_names[i], total->count, total->bytes, total->resident_bytes);
		*total = (struct total){ 0 };
	}
	printf("\"arenas\": [%s]}", listing->arenas->str);
	g_string_truncate(listing->arenas, 0);
}

static void on_allocator(struct walk_sink *sink, const char *name)
{
	struct listing *listing = (struct listing *)sink;

	if (listing->allocator) {
		print_allocator(listing);
		printf(", ");
	}
	listing->allocator = name;
}

int main(int argc, char **argv)
{
	bool is_stopped = argc > 1 && g_str_equal(argv[1], "--stopped");
	char **args = argv + 1 + is_stopped;
	AUTO(memory_view_close) struct memory_view *memory = NULL;
	struct error err;

	if (argc < 2 + is_stopped) {
		fprintf(stderr, "usage: list_pieces [--stopped] PID [FILE]\n");
		return 2;
	}
	uint32_t pid = strtoul(args[0], NULL, 10);
	if ((is_stopped ? live_memory_of_stopped(pid, &err, &memory)
			: live_memory_of_running(pid, NULL, &err, &memory)) < 0) {
		fprintf(stderr, "%s\n", err.text);
		return 1;
	}
	g_autoptr(GString) arenas = g_string_new("");
	struct listing listing = { { { on_arena, on_area, on_piece }, on_allocator },
				   memory,
				   args[1] ? fopen(args[1], "we") : NULL,
				   .arenas = arenas };
	if (args[1] && !listing.file) {
		perror(args[1]);
		return 1;
	}

	clock_t began = clock();
	printf("{\"allocators\": {");
	g_array_unref(heap_walk(memory, &listing.walk));
	if (listing.allocator)
		print_allocator(&listing);
	printf("}, \"cpu_seconds\": %.4f}\n", (double)(clock() - began) / CLOCKS_PER_SEC);
	return (listing.file && fclose(listing.file)) || memory_view_has_failed(memory);
}
