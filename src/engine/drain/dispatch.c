#include "engine/drain/dispatch.h"

#include "base/clock.h"
#include "engine/drain/translate.h"
#include "event_log/event_log.h"
#include "leaks/footprint.h"

#define SIDE_EVENTS_PER_STEP 8192

/* Where an image's events go. */
struct event_route {
	struct image image;
	struct process *process; /* lent while the slot is bound */
	struct sink *sink;
	struct heaps *heaps;
	struct event_log *log;	     /* or NULL */
	struct footprint *footprint; /* NULL unless a leak scan could use it */
	bool has_ended;		     /* only stacks that were still being resolved come after */
};

struct dispatch {
	struct dispatch_parts parts;
	struct allowance allowance;
	GHashTable *routes;   /* by image id */
	GHashTable *profiles; /* by profile id */
	uint32_t last_id;
	struct event_route *slots[HW_MAX_TARGETS];
};

static void free_route(void *data)
{
	struct event_route *route = data;
	footprint_free(route->footprint);
	heaps_free(route->heaps);
	g_free(route);
}

struct dispatch *dispatch_new(struct dispatch_parts parts)
{
	return NEW(struct dispatch, parts, { .limit_bytes = parts.memory->shares.profile_bytes },
		   .routes = g_hash_table_new_full(NULL, NULL, NULL, free_route),
		   .profiles =
			   g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)profile_free));
}

void dispatch_free(struct dispatch *dispatch)
{
	g_hash_table_unref(dispatch->routes);
	g_hash_table_unref(dispatch->profiles);
	g_free(dispatch);
}

static struct event_route *route_of(const struct dispatch *dispatch, uint32_t id)
{
	return g_hash_table_lookup(dispatch->routes, GUINT_TO_POINTER(id));
}

static struct profile *profile_of(const struct dispatch *dispatch, uint32_t id)
{
	return g_hash_table_lookup(dispatch->profiles, GUINT_TO_POINTER(id));
}

static void tell_sinks(void *context, struct event *event)
{
	struct event_route *route = context;

	event->pid = route->image.id;
	route->sink->deliver(route->sink, event);
	if (route->log && !event_is_of_touches(event->kind))
		event_log_add(route->log, event);
	if (route->footprint)
		footprint_see(route->footprint, event);
}

static void deliver(struct event_route *route, struct event *event)
{
	heaps_see(route->heaps, event);
	tell_sinks(route, event);
}

/* Gives the image its ids, and tells the other threads of it. */
static struct event_route *begin_image(struct dispatch *dispatch, struct image image,
				       struct process *process)
{
	const struct engine_options *options = dispatch->parts.options;
	struct coverage coverage = options->coverage;
	coverage.from_start = image.from_start;
	image.id = ++dispatch->last_id;
	image.profile_id = options->merge ? 1 : image.id;
	if (image.profile_id == image.id)
		g_hash_table_insert(dispatch->profiles, GUINT_TO_POINTER(image.id),
				    profile_new(&coverage, image.start_ns, &dispatch->allowance));

	struct event_route *route = g_new(struct event_route, 1);
	*route = (struct event_route){
		image, process, profile_sink(profile_of(dispatch, image.profile_id)),
		heaps_new(&coverage, &dispatch->allowance, tell_sinks, route), .log = options->log
	};
	if (route->log)
		event_log_begin(route->log, image.id, image.pid, image.start_ns, image.from_start);
	if (options->leaks && coverage_is_whole(&coverage))
		route->footprint = footprint_new(&dispatch->allowance, image.had_threads);
	g_hash_table_insert(dispatch->routes, GUINT_TO_POINTER(image.id), route);
	dispatch->slots[image.slot] = route;

	resolver_post(dispatch->parts.resolver,
		      (struct resolver_message){ RESOLVER_BEGIN, image.id,
						 .begin = { image, process_ref(process) } });
	g_async_queue_push(dispatch->parts.control->images, g_memdup2(&image, sizeof(image)));
	return route;
}

static void relay(const struct dispatch *dispatch, enum control_message_kind kind,
		  const struct event_route *route, uint64_t time_ns)
{
	struct control_message message = { kind, route->image.id, .time_ns = time_ns };
	resolver_post(dispatch->parts.resolver,
		      (struct resolver_message){ RESOLVER_RELAY, .relayed = message });
}

static struct event_route *begin_exec(struct dispatch *dispatch, const struct event_route *old,
				      uint32_t number, struct exec exec)
{
	struct image image = { .previous_id = old->image.id,
			       .pid = old->image.pid,
			       .slot = old->image.slot,
			       .number = number,
			       .salt = old->image.salt,
			       .start_ns = exec.time_ns,
			       .from_start = true,
			       .exec = exec };
	struct event_route *route = begin_image(dispatch, image, old->process);

	relay(dispatch, CONTROL_CALLED_EXEC, old, exec.time_ns);
	return route;
}

static void take_task_record(struct dispatch *dispatch, const struct event_route *route,
			     const struct hw_task_record *record)
{
	const struct hw_header *header = &record->header;

	if (header->kind == HW_EXEC) {
		struct exec exec = { header->time_ns, .by_other_thread = record->alone,
				     .reported = true };
		memcpy(exec.comm, record->name, sizeof(exec.comm));
		if (record->number != route->image.number)
			begin_exec(dispatch, route, record->number, exec);
	} else if (header->kind == HW_EXIT) {
		relay(dispatch, CONTROL_EXITED, route, header->time_ns);
	} else if (record->alone && header->tid == dispatch->parts.anchor_tids[route->image.slot]) {
		relay(dispatch, CONTROL_ANCHOR_EXITED, route, header->time_ns);
	}
}

void dispatch_record(void *context, const struct hw_header *record, size_t bytes)
{
	struct dispatch *dispatch = context;
	struct event_route *route = dispatch->slots[record->slot % HW_MAX_TARGETS];

	/* A daemon's first process is gone by the time that its child forks again. */
	if (record->kind == HW_FORK) {
		uint32_t child = ((const struct hw_task_record *)record)->number;
		control_post(dispatch->parts.control,
			     (struct control_message){ CONTROL_FORKED, route ? route->image.id : 0,
						       child, .time_ns = record->time_ns });
		return;
	}
	if (record->kind == HW_HALT) {
		control_post(dispatch->parts.control,
			     (struct control_message){ .kind = CONTROL_HALTED });
		return;
	}
	if (!route)
		return;

	struct event event;
	if (translate_record(record, &event))
		deliver(route, &event);

	switch (record->kind) {
	case HW_HEAP: {
		struct heap_event change = translate_heap_record((const void *)record);
		heaps_change(route->heaps, &change);
		break;
	}
	case HW_UNMAP:
		if (((const struct hw_unmap_record *)record)->had_code)
			resolver_post_record(dispatch->parts.resolver, route->image.id, record,
					     bytes);
		break;
	case HW_STACK_CHUNK:
	case HW_STACK_UNCHANGED:
	case HW_STACK:
	case HW_PYTHON_TEXT:
	case HW_PYTHON_STACK:
	case HW_CODE:
		resolver_post_record(dispatch->parts.resolver, route->image.id, record, bytes);
		break;
	case HW_EXEC:
	case HW_THREAD_EXIT:
	case HW_EXIT:
		take_task_record(dispatch, route, (const void *)record);
		break;
	default:
		break;
	}
}

static struct event_route *route_for_reading(struct dispatch *dispatch,
					     const struct side_event *side)
{
	struct event_route *route = dispatch->slots[side->slot];

	/* The exec came before this event was posted, so its record would be here by now. */
	if (route && (int32_t)(side->image_number - route->image.number) > 0)
		return begin_exec(dispatch, route, side->image_number,
				  (struct exec){ .time_ns = clock_now_ns() });
	while (route && route->image.number != side->image_number)
		route = route_of(dispatch, route->image.previous_id);
	return route;
}

static GArray *pages_to_check(const struct dispatch *dispatch, const struct event_route *route,
			      bool all)
{
	struct profile *profile = route ? profile_of(dispatch, route->image.profile_id) : NULL;
	return profile ? profile_pages_to_check(profile, route->image.id, all) : NULL;
}

static void have_pages_checked(const struct dispatch *dispatch, const struct event_route *route)
{
	GArray *checks = pages_to_check(dispatch, route, false);
	if (checks)
		resolver_post(dispatch->parts.resolver,
			      (struct resolver_message){ RESOLVER_CHECK_PAGES, route->image.id,
							 .checks = checks });
}

static bool deliver_readings(struct dispatch *dispatch, GArray *events, guint *done)
{
	for (guint end = MIN(*done + SIDE_EVENTS_PER_STEP, events->len); *done < end; ++*done) {
		struct side_event *side = &g_array_index(events, struct side_event, *done);
		struct event_route *route = route_for_reading(dispatch, side);
		if (!route || route->has_ended)
			continue;
		deliver(route, &side->event);
		if (side->event.kind == EVENT_TICK)
			have_pages_checked(dispatch, route);
	}
	if (*done < events->len)
		return false;
	g_array_unref(events);
	return true;
}

static void deliver_posted(const struct dispatch *dispatch, uint32_t id, struct event *event)
{
	struct event_route *route = route_of(dispatch, id);
	bool is_late = route && route->has_ended && event_is_of_touches(event->kind);

	if (route && !is_late && profile_of(dispatch, route->image.profile_id)) {
		deliver(route, event);
		route->has_ended |= event->kind == EVENT_END;
	}
	if (event->kind == EVENT_STACK)
		g_free((void *)event->stack.frames);
	if (event->kind == EVENT_PAGES_CHECKED)
		g_array_unref(event->checks);
}

static bool step_survey(struct dispatch *dispatch, struct drain_message *message)
{
	if (!message->survey.answer)
		message->survey.answer =
			survey_begin(profile_of(dispatch, message->id), clock_now_ns());
	if (!survey_step(message->survey.answer))
		return false;
	if (message->survey.is_last)
		g_hash_table_remove(dispatch->profiles, GUINT_TO_POINTER(message->id));
	return true;
}

static bool step_block_list(const struct dispatch *dispatch, struct drain_message *message)
{
	const struct event_route *route = route_of(dispatch, message->id);
	struct profile *profile = route ? profile_of(dispatch, route->image.profile_id) : NULL;

	/* The looker may ask long after the image has ended. */
	if (!profile || (route->has_ended && message->kind == DRAIN_LIST_TRACKED))
		return true;
	if (message->kind == DRAIN_NAME_STACKS) {
		message->blocks.stack_owners = block_list_name(message->blocks.list, profile);
		return true;
	}
	if (!block_list_step(message->blocks.list, profile, message->id, clock_now_ns()))
		return false;
	heaps_leave_out_emptying(route->heaps, message->blocks.list);
	message->blocks.footprint = route->footprint;
	return true;
}

/* Together, such lists may take half as much as the profiles. */
static bool step_tracked_list(const struct dispatch *dispatch, struct drain_message *message)
{
	struct memory_use *memory = dispatch->parts.memory;
	struct block_list *list = message->blocks.list;
	uint64_t most_bytes = memory->shares.profile_bytes / 2;

	list->is_running = true;
	list->most_blocks =
		(most_bytes - MIN(memory->waiting_bytes, most_bytes)) / sizeof(*list->blocks);
	if (!step_block_list(dispatch, message))
		return false;
	memory->waiting_bytes += block_list_bytes(list);
	return true;
}

static void list_ranges(const struct dispatch *dispatch, struct drain_message *message)
{
	const struct event_route *route = route_of(dispatch, message->id);

	range_list_fill(message->ranges,
			route ? profile_of(dispatch, route->image.profile_id) : NULL, message->id);
	range_list_unref(message->ranges);
}

static void add_kinds(const struct dispatch *dispatch, uint32_t id, struct kind_count *count)
{
	const struct event_route *route = route_of(dispatch, id);
	struct profile *profile = route ? profile_of(dispatch, route->image.profile_id) : NULL;

	if (profile && route->log)
		event_log_count(route->log, id, count, profile);
	if (profile)
		profile_add_kinds(profile, id, count);
	else
		kind_count_unref(count);
}

bool dispatch_message(struct dispatch *dispatch, struct drain_message *message)
{
	switch (message->kind) {
	case DRAIN_BIND:
		message->bind.image =
			begin_image(dispatch, message->bind.image, message->bind.process)->image;
		return true;
	case DRAIN_UNBIND:
		dispatch->slots[message->slot] = NULL;
		return true;
	case DRAIN_EVENT:
		deliver_posted(dispatch, message->id, &message->event);
		return true;
	case DRAIN_READINGS:
		return deliver_readings(dispatch, message->readings.events,
					&message->readings.done);
	case DRAIN_CHARGE:
		dispatch->allowance.used_bytes += message->bytes;
		dispatch->parts.memory->profiles_used_bytes = dispatch->allowance.used_bytes;
		return true;
	case DRAIN_SURVEY:
		return step_survey(dispatch, message);
	case DRAIN_LIST_BLOCKS:
	case DRAIN_NAME_STACKS:
		return step_block_list(dispatch, message);
	case DRAIN_LIST_TRACKED:
		return step_tracked_list(dispatch, message);
	case DRAIN_LIST_RANGES:
		list_ranges(dispatch, message);
		return true;
	case DRAIN_LIST_PAGES:
		message->checks = pages_to_check(dispatch, route_of(dispatch, message->id), true);
		return true;
	case DRAIN_KINDS:
		add_kinds(dispatch, message->id, message->kinds);
		return true;
	case DRAIN_FORGET:
		g_hash_table_remove(dispatch->routes, GUINT_TO_POINTER(message->id));
		g_hash_table_remove(dispatch->profiles, GUINT_TO_POINTER(message->id));
		return true;
	default:
		return true;
	}
}
