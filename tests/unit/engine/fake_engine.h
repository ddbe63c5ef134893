/* The real drain, resolver and snapshots, watching an idle child of the test. Streams that a test
 * writes stand in for the kernel, and a thread that only answers stands in for the control thread,
 * which needs BPF. */
#pragma once
#include <criterion/criterion.h>

#include "engine/drain/drain.h"
#include "engine/resolver/resolver.h"
#include "engine/snapshots.h"
#include "snapshot/figures.h"

#define FAKE_RECORDS 64

struct fake_stream {
	struct record_stream stream;
	GBytes *records[FAKE_RECORDS];
	_Atomic uint64_t written;
	uint64_t taken;
	_Atomic bool is_held; /* as while a record is being written: it gives nothing */
	_Atomic uint64_t reads;
	uint32_t sleep;
};

struct fake_engine {
	struct engine_options options;
	struct fake_stream streams[MOST_STREAMS];
	struct mailboxes mailboxes;
	struct memory_use memory;
	struct hw_target targets[HW_MAX_TARGETS];
	_Atomic uint32_t anchor_tids[HW_MAX_TARGETS];
	pid_t pid;
	struct process *process;
	struct modules *modules;
	struct drain *drain;
	struct resolver *resolver;
	struct snapshots *snapshots;

	GThread *control;
	GAsyncQueue *heard; /* the messages that it does not answer */
	GArray *profiles;   /* struct profile_facts, without their `facts`: its answer */
};

struct fake_engine *fake_engine_new(struct engine_options options);
void fake_engine_free(struct fake_engine *engine);
DEFINE_AUTO(struct fake_engine, fake_engine_free)

/* Each gives the image that began, and lists its profile if that is new. */
struct image fake_bind(struct fake_engine *engine, uint32_t slot);
struct image fake_next_image(struct fake_engine *engine);

/* Stamps the record, whose header has its kind and slot. */
void fake_write(struct fake_stream *stream, struct hw_header *record, size_t bytes);
void fake_alloc(struct fake_stream *stream, uint32_t slot, uint64_t address, uint64_t size_bytes);
void fake_free(struct fake_stream *stream, uint32_t slot, uint64_t address);
void fake_task(struct fake_stream *stream, struct hw_task_record record);
#define FAKE_STACK_ID 7 /* of every allocation */

/* Waits for the next. */
struct control_message fake_heard(struct fake_engine *engine);
