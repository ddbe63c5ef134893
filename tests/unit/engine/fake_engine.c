#include "fake_engine.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"

static uint32_t read_fake(struct record_stream *stream, uint32_t most, record_fn *on_record,
			  void *context)
{
	struct fake_stream *fake = (struct fake_stream *)stream;
	uint64_t written = fake->written;
	uint32_t count = 0;

	for (; !fake->is_held && count < most && fake->taken < written; count++) {
		g_autoptr(GBytes) record = fake->records[fake->taken++];
		on_record(context, g_bytes_get_data(record, NULL), g_bytes_get_size(record));
	}
	fake->reads++;
	return count;
}

static struct stream_mark mark_fake(const struct record_stream *stream)
{
	return (struct stream_mark){ { ((const struct fake_stream *)stream)->written } };
}

static bool fake_has_passed(const struct record_stream *stream, const struct stream_mark *mark)
{
	return ((const struct fake_stream *)stream)->taken >= mark->positions[0];
}

void fake_write(struct fake_stream *stream, struct hw_header *record, size_t bytes)
{
	cr_assert_lt(stream->written, FAKE_RECORDS);
	record->time_ns = clock_now_ns();
	stream->records[stream->written] = g_bytes_new(record, bytes);
	stream->written++;
}

void fake_alloc(struct fake_stream *stream, uint32_t slot, uint64_t address, uint64_t size_bytes)
{
	struct hw_block_record record = {
		{ HW_ALLOC, slot, .tid = 1 }, address, size_bytes, FAKE_STACK_ID
	};
	fake_write(stream, &record.header, sizeof(record));
}

void fake_free(struct fake_stream *stream, uint32_t slot, uint64_t address)
{
	struct hw_address_record record = { { HW_FREE, slot, .tid = 1 }, address };
	fake_write(stream, &record.header, sizeof(record));
}

void fake_task(struct fake_stream *stream, struct hw_task_record record)
{
	fake_write(stream, &record.header, sizeof(record));
}

static void clear_facts(void *profile)
{
	process_snapshot_unref(((struct profile_facts *)profile)->facts);
}

static GArray *answer_facts(const struct fake_engine *engine)
{
	GArray *answer = g_array_copy(engine->profiles);

	g_array_set_clear_func(answer, clear_facts);
	for (guint i = 0; i < answer->len; i++) {
		struct profile_facts *profile = &g_array_index(answer, struct profile_facts, i);
		profile->facts = process_snapshot_new();
		profile->facts->comm = g_strdup_printf("profile %u", profile->id);
	}
	return answer;
}

static void *run_control(void *argument)
{
	struct fake_engine *engine = argument;

	for (bool is_stopping = false; !is_stopping;) {
		struct control_message *message =
			g_async_queue_pop(engine->mailboxes.control.queue);
		is_stopping = message->kind == CONTROL_STOP;
		if (message->kind == CONTROL_FACTS)
			message->facts = answer_facts(engine);
		else if (message->kind != CONTROL_MAPPED_ALLOCATOR)
			g_async_queue_push(engine->heard, g_memdup2(message, sizeof(*message)));
		message_finish(message, message->answered);
	}
	return NULL;
}

struct control_message fake_heard(struct fake_engine *engine)
{
	drain_ask(&engine->mailboxes.drain, (struct drain_message){ .kind = DRAIN_SYNC });
	g_autofree struct control_message *message = g_async_queue_pop(engine->heard);
	return *message;
}

/* It has this process's code at the same addresses. */
static pid_t fork_twin(void)
{
	pid_t parent = getpid(), pid = fork();

	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (getppid() == parent)
			pause();
		_exit(0);
	}
	cr_assert_gt(pid, 0);
	return pid;
}

struct fake_engine *fake_engine_new(struct engine_options options)
{
	struct fake_engine *engine = g_new0(struct fake_engine, 1);
	struct mailboxes *to = &engine->mailboxes;
	struct error err;

	engine->pid = fork_twin();
	engine->options = options;
	engine->options.coverage.max_size_bytes = UINT64_MAX;
	engine->options.debug.memory = &engine->memory.symbols;
	memory_use_init(&engine->memory, 1 << 30, false, &to->drain);
	mailboxes_open(to, 1 << 20);
	for (struct fake_stream *fake = engine->streams; fake < engine->streams + MOST_STREAMS;
	     fake++) {
		fake->stream = (struct record_stream){ read_fake, mark_fake, fake_has_passed,
						       .sleep = &fake->sleep };
		to->drain.streams[to->drain.stream_count++] = &fake->stream;
	}

	cr_assert_eq(process_open(engine->pid, &err, &engine->process), 0, "%s", err.text);
	engine->modules = modules_new((struct module_options){ .allocator_file = "none",
							       .debug = &engine->options.debug });
	engine->snapshots = snapshots_new(
		(struct snapshots_parts){ &engine->options, &engine->memory, engine->modules, to });
	engine->heard = g_async_queue_new_full(g_free);
	engine->profiles = g_array_new(FALSE, TRUE, sizeof(struct profile_facts));

	struct dispatch_parts parts = { &engine->options, &engine->memory, engine->anchor_tids,
					&to->resolver, &to->control };
	cr_assert_eq(drain_start(&to->drain, parts, &err, &engine->drain), 0, "%s", err.text);
	engine->resolver = resolver_start(
		&to->resolver,
		(struct resolver_parts){ engine->modules, .targets = engine->targets,
					 .kept_copies = &engine->memory.kept_copies,
					 .drain = &to->drain, .control = &to->control });
	engine->control = g_thread_new("control", run_control, engine);
	return engine;
}

void fake_engine_free(struct fake_engine *engine)
{
	wait_for_stacks(&engine->mailboxes.drain, &engine->mailboxes.resolver);
	control_post(&engine->mailboxes.control, (struct control_message){ .kind = CONTROL_STOP });
	g_thread_join(engine->control);
	resolver_stop(engine->resolver);
	drain_stop(engine->drain);
	mailboxes_close(&engine->mailboxes);
	snapshots_free(engine->snapshots);
	modules_free(engine->modules);
	process_unref(engine->process);
	kill(engine->pid, SIGKILL);
	waitpid(engine->pid, NULL, 0);
	g_async_queue_unref(engine->heard);
	g_array_unref(engine->profiles);
	g_free(engine);
}

struct image fake_next_image(struct fake_engine *engine)
{
	drain_ask(&engine->mailboxes.drain, (struct drain_message){ .kind = DRAIN_SYNC });
	g_autofree struct image *image = g_async_queue_try_pop(engine->mailboxes.control.images);

	cr_assert_not_null(image, "no image began");
	if (image->profile_id == image->id)
		g_array_append_val(engine->profiles, ((struct profile_facts){ .id = image->id }));
	return *image;
}

struct image fake_bind(struct fake_engine *engine, uint32_t slot)
{
	struct image image = {
		.pid = engine->pid, .slot = slot, .start_ns = clock_now_ns(), .from_start = true
	};

	drain_ask(&engine->mailboxes.drain,
		  (struct drain_message){ DRAIN_BIND, .bind = { image, engine->process } });
	return fake_next_image(engine);
}
