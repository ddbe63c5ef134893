#include "base/clock.h"
#include "fake_engine.h"
#include "support/deadline.h"

#define ENGINE(...)                                                                                \
	AUTO(fake_engine_free)                                                                     \
	struct fake_engine *engine = fake_engine_new((struct engine_options){ __VA_ARGS__ })
#define SNAPSHOT(name)                                                                             \
	AUTO(snapshot_unref) struct snapshot *(name) = snapshots_take(engine->snapshots, TAKE_ALL)

TestSuite(engine, .init = set_deadline);

static __attribute__((noinline)) uint64_t return_address(void)
{
	return (uint64_t)__builtin_return_address(0);
}

static __attribute__((noinline)) uint64_t allocation_site(void)
{
	return return_address() - 1;
}

static int64_t live_bytes(const struct snapshot *snapshot, size_t index)
{
	cr_assert_lt(index, snapshot->processes->len);
	return snapshot_process(snapshot, index)->totals.live_bytes;
}

static void post_event(struct fake_engine *engine, uint32_t id, struct event event)
{
	event.time_ns = clock_now_ns();
	drain_post(&engine->mailboxes.drain,
		   (struct drain_message){ DRAIN_EVENT, id, .event = event });
}

static void post_loss(struct fake_engine *engine, uint32_t image_number, uint64_t allocs)
{
	struct side_event side = { 0,
				   image_number,
				   { EVENT_LOSS, .time_ns = clock_now_ns(),
				     .loss.dropped_allocs = allocs } };
	GArray *events = g_array_append_val(g_array_new(FALSE, FALSE, sizeof(side)), side);

	drain_post(&engine->mailboxes.drain,
		   (struct drain_message){ DRAIN_READINGS, .readings.events = events });
}

Test(engine, records_become_a_snapshot_with_named_stacks)
{
	ENGINE();
	struct image image = fake_bind(engine, 3);
	struct hw_stack_record stack = { { .kind = HW_STACK, .slot = 3 },
					 FAKE_STACK_ID,
					 .depth = 1,
					 .state = HW_WALK_COMPLETE,
					 .frames = { allocation_site() } };

	resolver_post(&engine->mailboxes.resolver,
		      (struct resolver_message){ RESOLVER_RESCAN, .id = image.id });
	fake_alloc(engine->streams, 3, 0x1000, 100);
	fake_write(engine->streams, &stack.header, sizeof(stack));
	fake_alloc(engine->streams, 3, 0x2000, 30);
	fake_free(engine->streams, 3, 0x1000);
	fake_alloc(engine->streams, 4, 0x3000, 5000);
	SNAPSHOT(snapshot);

	cr_assert_eq(snapshot->processes->len, 1);
	const struct process_snapshot *process = snapshot_process(snapshot, 0);
	cr_expect_str_eq(process->comm, "profile 1");
	cr_expect_eq(process->totals.allocs, 2);
	cr_assert_eq(process->stacks->len, 1);
	cr_expect_eq(process_stack(process, 0)->usage.live_bytes, 30);
	const struct stack_node *node = process_node(process, process_stack(process, 0)->node);
	cr_expect_str_eq(process_location(process, node->location)->symbols[0].function,
			 "allocation_site");
}

Test(engine, a_message_waits_for_the_earlier_records_of_every_stream)
{
	ENGINE();
	struct fake_stream *slow = &engine->streams[MOST_STREAMS - 1];

	fake_bind(engine, 0);
	slow->is_held = true;
	fake_alloc(engine->streams, 0, 0x1000, 1);
	fake_alloc(slow, 0, 0x2000, 20);
	drain_post(&engine->mailboxes.drain, (struct drain_message){ DRAIN_UNBIND, .slot = 0 });
	for (uint64_t reads = slow->reads; slow->reads < reads + 3;)
		g_usleep(1000);
	slow->is_held = false;
	drain_ask(&engine->mailboxes.drain, (struct drain_message){ .kind = DRAIN_SYNC });
	fake_alloc(slow, 0, 0x3000, 300);
	SNAPSHOT(snapshot);

	cr_expect_eq(live_bytes(snapshot, 0), 21);
}

Test(engine, an_exec_begins_an_image_with_its_own_profile)
{
	ENGINE();
	struct image old = fake_bind(engine, 0);

	fake_alloc(engine->streams, 0, 0x1000, 1);
	fake_task(engine->streams, (struct hw_task_record){ { .kind = HW_EXEC }, 1, true, "next" });
	fake_alloc(engine->streams, 0, 0x1000, 20);
	fake_task(engine->streams, (struct hw_task_record){ .header.kind = HW_EXIT });
	struct image image = fake_next_image(engine);
	struct control_message first = fake_heard(engine), second = fake_heard(engine);
	SNAPSHOT(snapshot);

	cr_expect(image.previous_id == old.id && image.number == 1);
	cr_expect(image.exec.reported && image.exec.by_other_thread);
	cr_expect_str_eq(image.exec.comm, "next");
	cr_expect(first.kind == CONTROL_CALLED_EXEC && first.id == old.id);
	cr_expect(second.kind == CONTROL_EXITED && second.id == image.id);
	cr_expect_eq(live_bytes(snapshot, 0), 1);
	cr_expect_eq(live_bytes(snapshot, 1), 20);
}

Test(engine, a_reading_reveals_an_exec_whose_record_was_lost)
{
	ENGINE();

	fake_bind(engine, 0);
	post_loss(engine, 1, 20);
	post_loss(engine, 0, 1);
	struct image image = fake_next_image(engine);
	SNAPSHOT(snapshot);

	cr_expect(image.number == 1 && !image.exec.reported);
	cr_expect_eq(fake_heard(engine).kind, CONTROL_CALLED_EXEC);
	cr_expect_eq(snapshot_process(snapshot, 0)->quality.dropped_allocs, 1);
	cr_expect_eq(snapshot_process(snapshot, 1)->quality.dropped_allocs, 20);
	cr_expect_eq(warning_at(snapshot_process(snapshot, 1)->warnings, 0)->kind, WARNING_DROPS);
}

Test(engine, merged_processes_share_a_profile_but_not_their_addresses)
{
	ENGINE(.merge = true);

	fake_bind(engine, 0);
	fake_bind(engine, 1);
	fake_alloc(engine->streams, 0, 0x1000, 1);
	fake_alloc(engine->streams, 1, 0x1000, 20);
	SNAPSHOT(snapshot);

	cr_expect_eq(snapshot->processes->len, 1);
	cr_expect_eq(live_bytes(snapshot, 0), 21);
}

Test(engine, a_fork_is_reported_even_after_its_ancestor_has_gone)
{
	ENGINE();

	fake_task(engine->streams, (struct hw_task_record){ { .kind = HW_FORK }, .number = 77 });
	struct control_message message = fake_heard(engine);

	cr_expect(message.kind == CONTROL_FORKED && message.id == 0 && message.pid == 77);
}

Test(engine, only_the_exit_of_the_anchor_thread_is_reported)
{
	ENGINE();

	fake_bind(engine, 0);
	engine->anchor_tids[0] = 9;
	fake_task(engine->streams,
		  (struct hw_task_record){ { HW_THREAD_EXIT, .tid = 8 }, .alone = true });
	fake_task(engine->streams,
		  (struct hw_task_record){ { HW_THREAD_EXIT, .tid = 9 }, .alone = true });
	fake_task(engine->streams, (struct hw_task_record){ .header.kind = HW_EXIT });

	cr_expect_eq(fake_heard(engine).kind, CONTROL_ANCHOR_EXITED);
	cr_expect_eq(fake_heard(engine).kind, CONTROL_EXITED);
}

Test(engine, the_last_snapshot_of_a_profile_is_kept_and_late_events_are_ignored)
{
	ENGINE();
	struct image image = fake_bind(engine, 0);

	fake_alloc(engine->streams, 0, 0x1000, 1);
	drain_ask(&engine->mailboxes.drain, (struct drain_message){ DRAIN_UNBIND, .slot = 0 });
	post_event(engine, image.id, (struct event){ EVENT_END, .end.reason = END_DETACHED });
	g_array_index(engine->profiles, struct profile_facts, 0).is_final = true;
	SNAPSHOT(first);
	post_event(engine, image.id, (struct event){ EVENT_LOSS, .loss.dropped_allocs = 1 });
	SNAPSHOT(second);

	cr_expect_eq(live_bytes(first, 0), 1);
	cr_expect_eq(snapshot_process(second, 0), snapshot_process(first, 0));
}

Test(engine, a_resident_engine_gives_back_all_that_a_departed_process_took)
{
	ENGINE(.resident = true);
	struct drain_mailbox *drain = &engine->mailboxes.drain;
	uint64_t spare_bytes = memory_use_spare_bytes(&engine->memory);
	struct image image = fake_bind(engine, 0);

	fake_alloc(engine->streams, 0, 0x1000, 1);
	AUTO(snapshot_unref)
	struct snapshot *none = snapshots_take(engine->snapshots, TAKE_DEPARTED);
	cr_expect_eq(none->processes->len, 0);
	cr_expect_lt(memory_use_spare_bytes(&engine->memory), spare_bytes);

	drain_ask(drain, (struct drain_message){ DRAIN_UNBIND, .slot = 0 });
	post_event(engine, image.id, (struct event){ .kind = EVENT_END });
	g_array_index(engine->profiles, struct profile_facts, 0).is_final = true;
	AUTO(snapshot_unref)
	struct snapshot *last = snapshots_take(engine->snapshots, TAKE_DEPARTED);
	struct control_message message = fake_heard(engine);
	drain_post(drain, (struct drain_message){ DRAIN_FORGET, .id = message.id });

	cr_expect_eq(live_bytes(last, 0), 1);
	cr_expect(message.kind == CONTROL_FORGET && message.id == image.id);
	cr_expect_eq(memory_use_spare_bytes(&engine->memory), spare_bytes);
}

Test(engine, a_scan_gets_no_memory_that_looks_still_hold)
{
	ENGINE();
	struct memory_use *memory = &engine->memory;
	uint64_t spare_bytes = memory_use_spare_bytes(memory);

	memory->waiting_bytes = 1000;
	uint64_t look_bytes = memory_use_begin_look(memory, UINT64_MAX);
	struct scan_memory beside = memory_use_for_scan(memory, false);
	cr_expect_eq(beside.scan_bytes, spare_bytes - look_bytes - 1000);
	cr_expect_eq(beside.look_bytes, beside.scan_bytes);
	cr_expect_eq(memory_use_for_scan(memory, true).look_bytes, 0);

	memory_use_end_look(memory);
	struct scan_memory first = memory_use_for_scan(memory, true);
	cr_expect_eq(first.scan_bytes, spare_bytes - 1000);
	cr_expect_eq(first.scan_bytes - first.look_bytes, spare_bytes / 2);
}

Test(engine, a_resolver_that_is_far_behind_loses_only_chunks_of_stacks)
{
	struct hw_chunk_record chunk = { .header.kind = HW_STACK_CHUNK };
	struct hw_header stack = { .kind = HW_STACK };
	g_autoptr(GString) kinds = g_string_new(NULL);
	struct mailboxes to;

	mailboxes_open(&to, sizeof(chunk));
	for (int i = 0; i < 5; i++)
		resolver_post_record(&to.resolver, 1, &chunk.header, sizeof(chunk));
	resolver_post_record(&to.resolver, 1, &stack, sizeof(stack));
	for (struct resolver_message *next; (next = g_async_queue_try_pop(to.resolver.queue));
	     g_free(next)) {
		g_string_append_c(kinds, next->record.header->kind == HW_STACK ? 's' : 'c');
		g_free(next->record.header);
	}
	mailboxes_close(&to);

	cr_expect_str_eq(kinds->str, "ccs");
}
