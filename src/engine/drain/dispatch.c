#include "engine/drain/dispatch.h"

#include "assembly/frame_names.h"
#include "base/clock.h"
#include "engine/control/control.h"
#include "engine/control/leak_check.h"
#include "engine/drain/translate.h"
#include "engine/resolver/resolver.h"
#include "event_log/event_log.h"
#include "leaks/footprint.h"
#include "profile/account.h"

#define SIDE_EVENTS_PER_STEP 8192

struct dispatch {
	struct engine *engine;
	GPtrArray *images;
	GPtrArray *entries;
	uint32_t images_begun;
	struct image *slots[HW_MAX_TARGETS];
};

static void free_image(void *data)
{
	struct image *image = data;
	process_snapshot_unref(image->facts);
	leak_outcome_unref(image->leak_outcome);
	footprint_free(image->footprint);
	heaps_free(image->heaps);
	g_array_unref(image->unprofiled.first_pids);
	g_free(image);
}

static void free_entry(void *data)
{
	struct entry *entry = data;
	profile_free(entry->profile);
	g_ptr_array_unref(entry->images);
	frame_names_unref(entry->names);
	g_ptr_array_unref(entry->locations);
	process_snapshot_unref(entry->last);
	g_free(entry);
}

struct dispatch *dispatch_new(struct engine *engine)
{
	struct dispatch *dispatch = g_new0(struct dispatch, 1);
	dispatch->engine = engine;
	dispatch->images = g_ptr_array_new_with_free_func(free_image);
	dispatch->entries = g_ptr_array_new_with_free_func(free_entry);
	return dispatch;
}

void dispatch_free(struct dispatch *dispatch)
{
	g_ptr_array_unref(dispatch->images);
	g_ptr_array_unref(dispatch->entries);
	g_free(dispatch);
}

static struct entry *entry_for(struct dispatch *dispatch, bool from_start, uint64_t start_ns)
{
	const struct engine_options *options = dispatch->engine->options;
	if (options->merge && dispatch->entries->len)
		return dispatch->entries->pdata[0];

	struct coverage coverage = options->coverage;
	coverage.from_start = from_start;
	struct entry *entry = g_new0(struct entry, 1);
	entry->profile = profile_new(&coverage, start_ns, &dispatch->engine->memory.profiles);
	entry->images = g_ptr_array_new();
	entry->locations = g_ptr_array_new();
	g_ptr_array_add(dispatch->entries, entry);
	return entry;
}

static void tell_sinks(void *context, struct event *event)
{
	struct image *image = context;

	event->pid = image->member;
	image->sink->deliver(image->sink, event);
	if (image->log)
		event_log_add(image->log, event, image->facts);
	if (image->footprint)
		footprint_see(image->footprint, event);
}

/* `image` has what tells it from others filled in. */
static struct image *begin_image(struct dispatch *dispatch, struct image image, bool from_start)
{
	image.pid = process_pid(process_ref(image.process));
	image.member = ++dispatch->images_begun;
	image.module_user = image.process;
	image.from_start = from_start;
	image.entry = entry_for(dispatch, from_start, image.start_ns);
	image.sink = profile_sink(image.entry->profile);
	image.log = dispatch->engine->options->log;
	if (image.log)
		event_log_begin(image.log, image.member, image.pid, image.start_ns, from_start);
	if (dispatch->engine->options->leaks &&
	    coverage_is_whole(&dispatch->engine->options->coverage))
		image.footprint =
			footprint_new(&dispatch->engine->memory.profiles, image.had_threads);
	image.facts = process_snapshot_new();
	image.unprofiled.first_pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	struct image *begun = g_memdup2(&image, sizeof(image));
	struct coverage coverage = dispatch->engine->options->coverage;
	coverage.from_start = from_start;
	begun->heaps = heaps_new(&coverage, &dispatch->engine->memory.profiles, tell_sinks, begun);
	g_ptr_array_add(dispatch->images, begun);
	dispatch->slots[image.slot] = begun;
	return begun;
}

static struct image *begin_exec(struct dispatch *dispatch, struct image *old, uint32_t number,
				uint64_t time_ns, struct exec exec)
{
	struct image next = { .slot = old->slot,
			      .number = number,
			      .salt = old->salt,
			      .start_ns = time_ns,
			      .previous = old,
			      .exec = exec,
			      .process = old->process };
	struct image *image = begin_image(dispatch, next, true);

	g_atomic_pointer_set(&old->next, image);
	resolver_relay(dispatch->engine->resolver, &(struct news){ NEWS_EXEC, .image = old });
	return image;
}

static void deliver(struct image *image, struct event *event)
{
	heaps_see(image->heaps, event);
	tell_sinks(image, event);
}

static void take_task_record(struct dispatch *dispatch, struct image *image,
			     const struct hw_task_record *record)
{
	const struct hw_header *header = &record->header;
	struct news news = { .image = image, .time_ns = header->time_ns };

	if (header->kind == HW_EXEC) {
		struct exec exec = { .by_other_thread = record->alone, .reported = true };
		memcpy(exec.comm, record->name, sizeof(exec.comm));
		if (record->number != image->number)
			begin_exec(dispatch, image, record->number, header->time_ns, exec);
	} else if (header->kind == HW_EXIT) {
		news.kind = NEWS_EXIT;
		resolver_relay(dispatch->engine->resolver, &news);
	} else if (record->alone && header->tid == (uint32_t)g_atomic_int_get(&image->anchor_tid)) {
		news.kind = NEWS_ANCHOR_EXIT;
		resolver_relay(dispatch->engine->resolver, &news);
	}
}

void dispatch_record(void *context, const struct hw_header *record, size_t bytes)
{
	struct dispatch *dispatch = context;
	struct engine *engine = dispatch->engine;
	struct image *image = dispatch->slots[record->slot % HW_MAX_TARGETS];

	/* A daemon's first process is gone by the time that its child forks again. */
	if (record->kind == HW_FORK) {
		struct news news = { NEWS_FORK, image, record->time_ns,
				     .child = ((const struct hw_task_record *)record)->number };
		control_tell(engine->control, &news);
		return;
	}
	if (record->kind == HW_HALT) {
		control_tell(engine->control, &(struct news){ .kind = NEWS_HALT });
		return;
	}
	if (!image)
		return;

	struct event event;
	if (translate_record(record, &event))
		deliver(image, &event);

	switch (record->kind) {
	case HW_HEAP: {
		struct heap_event change = translate_heap_record((const void *)record);
		heaps_change(image->heaps, &change);
		break;
	}
	case HW_UNMAP:
		if (((const struct hw_unmap_record *)record)->had_code)
			resolver_take(engine->resolver, image, record, bytes);
		break;
	case HW_STACK_CHUNK:
	case HW_STACK_UNCHANGED:
	case HW_STACK:
	case HW_CODE:
		resolver_take(engine->resolver, image, record, bytes);
		break;
	case HW_EXEC:
	case HW_THREAD_EXIT:
	case HW_EXIT:
		take_task_record(dispatch, image, (const void *)record);
		break;
	default:
		break;
	}
}

struct binding {
	struct dispatch *dispatch;
	struct image image;
	bool from_start;
	struct image *bound;
};

static bool bind_slot(void *argument)
{
	struct binding *binding = argument;
	binding->bound = begin_image(binding->dispatch, binding->image, binding->from_start);
	return true;
}

struct image *dispatch_bind(struct engine *engine, uint32_t slot, struct process *process,
			    bool from_start)
{
	const volatile struct hw_target *shared = &engine->ebpf->targets[slot];
	struct process_status status = { 0 };
	process_status(process, &status);
	struct binding binding = { engine->dispatch,
				   { .slot = slot,
				     .number = shared->image,
				     .salt = shared->salt,
				     .start_ns = clock_now_ns(),
				     .had_threads = status.threads != 1,
				     .process = process },
				   from_start,
				   NULL };

	drain_call(engine->drain, bind_slot, &binding);
	return binding.bound;
}

static bool clear_slot(void *argument)
{
	*(struct image **)argument = NULL;
	return true;
}

void dispatch_unbind(struct engine *engine, uint32_t slot)
{
	drain_call(engine->drain, clear_slot, &engine->dispatch->slots[slot]);
}

struct forgetting {
	struct dispatch *dispatch;
	GPtrArray *images;
	guint done;
};

static bool forget_one(void *argument)
{
	struct forgetting *job = argument;
	struct image *image = job->images->pdata[job->done++];

	if (image->next)
		image->next->previous = NULL;
	g_ptr_array_remove_fast(job->dispatch->entries, image->entry);
	g_ptr_array_remove_fast(job->dispatch->images, image);
	return job->done == job->images->len;
}

void dispatch_forget(struct engine *engine, GPtrArray *images)
{
	drain_call(engine->drain, forget_one, &(struct forgetting){ engine->dispatch, images, 0 });
}

static struct image *find_image(struct dispatch *dispatch, const struct side_event *side)
{
	struct image *image = dispatch->slots[side->slot];

	/* The exec came before this event was posted, so its record would be here by now. */
	if (image && (int32_t)(side->image - image->number) > 0)
		return begin_exec(dispatch, image, side->image, clock_now_ns(), (struct exec){ 0 });
	while (image && image->number != side->image)
		image = image->previous;
	return image;
}

struct side_batch {
	struct dispatch *dispatch;
	GArray *events;
	guint done;
};

static bool deliver_batch(void *argument)
{
	struct side_batch *batch = argument;
	guint end = MIN(batch->done + SIDE_EVENTS_PER_STEP, batch->events->len);

	for (; batch->done < end; batch->done++) {
		struct side_event *side =
			&g_array_index(batch->events, struct side_event, batch->done);
		struct image *image = find_image(batch->dispatch, side);
		if (image && !image->ended)
			deliver(image, &side->event);
	}
	if (batch->done < batch->events->len)
		return false;
	g_array_unref(batch->events);
	g_free(batch);
	return true;
}

void dispatch_post_all(struct engine *engine, GArray *side_events)
{
	struct side_batch batch = { engine->dispatch, side_events, 0 };
	drain_post(engine->drain, deliver_batch, g_memdup2(&batch, sizeof(batch)));
}

struct posted_event {
	struct image *image;
	struct event event;
	struct frame frames[];
};

static bool deliver_posted(void *argument)
{
	g_autofree struct posted_event *posted = argument;

	deliver(posted->image, &posted->event);
	posted->image->ended |= posted->event.kind == EVENT_END;
	return true;
}

void dispatch_post(struct engine *engine, struct image *image, const struct event *event)
{
	size_t frame_bytes =
		event->kind == EVENT_STACK ? event->stack.depth * sizeof(struct frame) : 0;
	struct posted_event *posted = g_malloc(sizeof(*posted) + frame_bytes);

	posted->image = image;
	posted->event = *event;
	if (frame_bytes)
		posted->event.stack.frames =
			memcpy(posted->frames, event->stack.frames, frame_bytes);
	drain_post(engine->drain, deliver_posted, posted);
}
