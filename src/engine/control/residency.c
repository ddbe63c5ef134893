#include "engine/control/residency.h"

#include <fcntl.h>

#include "base/clock.h"
#include "memory/pagemap.h"
#include "proc/memfds.h"

#define REST_PER_WORK 100
#define SLICE_NS (2 * NS_PER_MS)
#define LAST_SLICE_NS (100 * NS_PER_MS)
#define FRESH_LIST_NS (100 * NS_PER_MS)
#define MEMFDS_INTERVAL_NS NS_PER_S

/* A verdict's intervals are a 32nd of the run or more, so this many rounds in a run are plenty. */
#define ROUNDS_PER_RUN 128
#define LONGEST_REST_NS (10 * NS_PER_S)

/* Either takes about a millisecond at most. */
#define STEP_BYTES (64ULL << 20)
#define QUICK_STEP_BYTES (256ULL << 20)

static struct drain_message request_list(struct target *target, uint64_t from)
{
	struct residency *own = &target->residency;

	range_list_unref(own->list);
	own->list = range_list_new(from);
	own->image_id = target->image->image.id;
	own->next = own->read_bytes = own->resident_bytes = 0;
	return (struct drain_message){ DRAIN_LIST_RANGES, own->image_id,
				       .ranges = g_atomic_rc_box_acquire(own->list) };
}

static bool add_present(struct span pages, unsigned state, void *sum)
{
	*(uint64_t *)sum += state & PAGES_PRESENT ? pages.end - pages.start : 0;
	return true;
}

/* Only a change is worth an event. A range that cannot be read keeps the figure that it had. */
static void step(struct target *target, const struct pagemap_search *search, GArray *events)
{
	struct residency *own = &target->residency;
	const struct listed_range *range =
		&g_array_index(own->list->ranges, struct listed_range, own->next);
	uint64_t start = range->start + own->read_bytes, now_ns = clock_now_ns();
	uint64_t end = MIN(range->end, start + (search->is_quick ? QUICK_STEP_BYTES : STEP_BYTES));
	bool is_read = pagemap_search(search, (struct span){ start, end }, add_present,
				      &own->resident_bytes);

	own->read_bytes = end - range->start;
	if (is_read && end < range->end)
		return;
	if (is_read && (int64_t)own->resident_bytes != range->resident_bytes) {
		struct event event = { EVENT_RESIDENT, .time_ns = now_ns,
				       .resident = { range->start, own->read_bytes,
						     own->resident_bytes } };
		g_array_append_val(events,
				   ((struct side_event){ target->probed.slot,
							 target->image->image.number, event }));
	}
	own->next++;
	own->read_bytes = own->resident_bytes = 0;
}

/* Goes on with the list until this thread has run for `until_cpu_ns`. True at the list's end. */
static bool count_pages(struct target *target, uint64_t until_cpu_ns)
{
	const struct residency *own = &target->residency;
	guint length = own->list->ranges->len;
	AUTO(close)
	int pagemap = own->next < length
			      ? process_open_file(target->probed.process, "pagemap", O_RDONLY)
			      : -1;
	/* If the program is still the same now, the descriptor is of its memory for good. */
	if (pagemap < 0 || !probed_image_is_running(&target->probed))
		return true;

	struct pagemap_search search = pagemap_search_begin(pagemap);
	GArray *events = ARRAY_OF(struct side_event);
	do
		step(target, &search, events);
	while (own->next < length && clock_thread_cpu_ns() < until_cpu_ns);
	drain_post(target->parts->drain,
		   (struct drain_message){ DRAIN_READINGS, .readings.events = events });
	return own->next == length;
}

static uint64_t rest_after(uint64_t began_cpu_ns, unsigned target_count)
{
	return (clock_thread_cpu_ns() - began_cpu_ns) * REST_PER_WORK * target_count;
}

static void advance_pages(struct target *target, unsigned target_count)
{
	struct residency *own = &target->residency;
	uint64_t now_ns = clock_now_ns(), began_cpu_ns = clock_thread_cpu_ns();

	if (!own->list || own->image_id != target->image->image.id) {
		drain_post(target->parts->drain, request_list(target, 0));
		return;
	}
	if (!own->list->is_filled)
		return;

	bool is_done = count_pages(target, began_cpu_ns + SLICE_NS);
	uint64_t rest_ns = rest_after(began_cpu_ns, target_count), from = own->list->from;
	if (is_done && !from)
		rest_ns =
			MAX(rest_ns, MIN((now_ns - target->image->image.start_ns) / ROUNDS_PER_RUN,
					 LONGEST_REST_NS));
	own->due_ns = now_ns + rest_ns;

	/* A list that waited through a long rest would lack the newest ranges. */
	if (is_done && (from || rest_ns < FRESH_LIST_NS))
		drain_post(target->parts->drain, request_list(target, from));
	else if (is_done)
		range_list_unref(MOVE(own->list));
}

void residency_read_memfds(struct target *target)
{
	memfds_unmapped_bytes(target->probed.process, &target->residency.unmapped_memfd_bytes);
}

void residency_advance(struct target *target, unsigned target_count)
{
	struct residency *own = &target->residency;
	uint64_t now_ns = clock_now_ns();

	if (now_ns >= own->due_ns)
		advance_pages(target, target_count);
	if (now_ns >= own->memfds_due_ns) {
		uint64_t began_cpu_ns = clock_thread_cpu_ns();
		residency_read_memfds(target);
		uint64_t rest_ns = rest_after(began_cpu_ns, target_count);
		own->memfds_due_ns = now_ns + MAX(rest_ns, MEMFDS_INTERVAL_NS);
	}
}

void residency_finish(struct target *target)
{
	uint64_t until_cpu_ns = clock_thread_cpu_ns() + LAST_SLICE_NS;
	uint64_t from = 0;

	do {
		drain_ask(target->parts->drain, request_list(target, from));
		from = target->residency.list->from;
	} while (count_pages(target, until_cpu_ns) && from && clock_thread_cpu_ns() < until_cpu_ns);
}
