#include "engine/control/leak_check.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "engine/control/slowdown.h"
#include "engine/control/stopped_scan.h"
#include "leaks/stacks.h"
#include "leaks/suppressions.h"
#include "memory/maps.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/hold.h"

#define STOP_TIMEOUT_NS (5 * NS_PER_S)
#define ATTEMPTS 4
#define BETWEEN_ATTEMPTS_US 1000
/* Another attempt lists the blocks again, and the target waits for that. */
#define MOST_BLOCKS_TO_RETRY 1000000

struct leak_check {
	const GPtrArray *all_targets;
	struct target *target;
	struct leak_outcome *outcome;
	struct hold *hold;
	struct block_list list;
	struct stopped_scan scan;
	bool has_new_code;
};

/* Returns its warnings, for the one that says why. */
static GArray *lower(struct leak_outcome *outcome, enum scan_state state)
{
	outcome->state = MAX(outcome->state, state);
	return outcome->warnings;
}

static void fail(struct leak_outcome *outcome, const char *cause)
{
	WARN(lower(outcome, SCAN_FAILED), WARNING_NOT_SCANNED, .names = { cause });
}

static void resume(struct leak_check *check)
{
	g_clear_pointer(&check->hold, hold_end);
	if (check->outcome->is_last && exit_tracer_exit_status(check->outcome->pid) >= 0)
		exit_tracer_end(check->outcome->pid);
}

/* This opens files. A process that has gone keeps the list that it had. */
static void list_code(const struct leak_check *check)
{
	g_autoptr(GArray) code = modules_scan(check->target->parts->collection.modules,
					      check->target->probed.process);
	if (code->len || !check->outcome->code) {
		g_clear_pointer(&check->outcome->code, g_array_unref);
		check->outcome->code = MOVE(code);
	}
}

static bool has_other_code(struct process *process, const GArray *code)
{
	g_autoptr(GArray) maps = maps_read(process);
	guint known = 0;

	FOR_EACH(const struct map_entry, entry, maps) {
		if (entry->is_code &&
		    (known == code->len ||
		     g_array_index(code, struct code_range, known++).start != entry->start))
			return true;
	}
	return known != code->len;
}

/* Perf links see nothing once the thread that they were attached through has gone. */
static bool may_be_blind(const struct leak_check *check)
{
	const struct probed_process *probed = &check->target->probed;
	const struct ebpf *ebpf = probed->parts->ebpf;
	uint32_t anchor = ebpf->anchor_tids[probed->slot];

	if (probed->deferral || (anchor == probed->pid && ebpf->link_kind != LINK_PERF))
		return false;
	for (guint i = 0; i < hold_threads(check->hold)->len; i++) {
		if (hold_thread(check->hold, i)->tid == anchor)
			return false;
	}
	return !hold_is_at_exit(check->hold);
}

static bool uses(const struct image_facts *image, const char *allocator)
{
	return g_str_equal(image_allocator_in_use(image)->plan->allocator, allocator);
}

static bool can_free(const struct plan *plan)
{
	for (size_t i = 0; i < plan->probe_count; i++) {
		if (plan->probes[i].site.call == HW_CALL_FREE)
			return true;
	}
	return false;
}

/* Only then is memory that holds no listed block certainly free. */
static bool sees_every_block(const struct leak_check *check)
{
	const struct image_facts *image = check->target->image;
	const struct block_list *list = &check->list;
	bool has_blind_spots = image->probed.allocator->plan->warnings->len;
	/* In glibc they come from the cache of a thread that exits, and not from a hidden entry. */
	bool has_odd_frees = image->image.from_start && list->unknown_frees &&
			     image->profile->len == 1 && !uses(image, "glibc");

	return !list->lost_events && !list->lost_mappings && !list->was_ever_blind &&
	       !has_blind_spots && !has_odd_frees;
}

/* If the heap's blocks prove too many for a look, the target waits while they are walked again. */
static bool may_have_room(const struct image_facts *image, const struct look_options *look)
{
	struct look_options rest = { .max_memory_bytes = stopped_scan_look_bytes(look) };

	return !image->looks.latest || inspection_has_room(&rest, image->looks.latest->blocks);
}

/* -EAGAIN, if `may_retry`, for a moment that would hide leaks. */
static int scan_stopped(struct leak_check *check, bool may_retry, struct error *err)
{
	struct target *target = check->target;
	const struct image_facts *image = target->image;

	if (target->probed.shared->image != image->image.number)
		return error_set(err, -ESRCH, "it had just called exec; try again");
	if (may_be_blind(check))
		return error_set(err, -ESRCH, "its probes were being placed anew; try again");

	readings_post(target, READ_MEMORY);
	readings_post_all(target->parts, check->all_targets, READ_LOSSES);
	struct drain_message request = { DRAIN_LIST_BLOCKS, image->image.id,
					 .blocks.list = &check->list };
	const struct footprint *footprint =
		drain_ask(target->parts->drain, request).blocks.footprint;

	bool is_whole = footprint && sees_every_block(check);
	if (is_whole && check->list.resize_is_open && may_retry &&
	    check->list.count <= MOST_BLOCKS_TO_RETRY && !hold_is_at_exit(check->hold))
		return -EAGAIN;

	check->scan.nodes = (struct nodes){
		.list = &check->list,
		.footprint = is_whole && !check->list.resize_is_open ? footprint : NULL,
		.glibc = uses(image, "glibc"),
		.jemalloc = uses(image, "jemalloc"),
		.never_frees = !can_free(image->probed.allocator->plan),
		.threads = hold_threads(check->hold),
	};
	check->has_new_code = has_other_code(target->probed.process, check->outcome->code);

	const struct engine_options *options = target->parts->options;
	struct scan_memory memory =
		memory_use_for_scan(target->parts->memory, check->all_targets->len > 1);
	struct look_options look = {
		.max_memory_bytes = memory.look_bytes,
		.debug = &options->debug,
		.tracked = &check->list,
		.tracks_every_block =
			coverage_is_whole(&options->coverage) && sees_every_block(check),
		.tracks_pools = image->probed.shows_small_objects,
	};
	bool wants_look = !options->no_look && !hold_is_at_exit(check->hold);
	if (wants_look && !may_have_room(image, &look)) {
		check->scan.no_look_cause = NO_MEMORY_TO_JUDGE;
		wants_look = false;
	}
	int rc = stopped_scan_run(&check->scan, hold_threads(check->hold), memory.scan_bytes,
				  wants_look ? &look : NULL, err);
	footprint_hand_back(footprint);
	if (!hold_is_intact(check->hold))
		rc = error_set(err, -ESRCH, "it was killed during the scan");
	return rc;
}

static int stop_and_scan(struct leak_check *check, struct error *err)
{
	const struct control_parts *parts = check->target->parts;
	int rc = -EAGAIN;

	scan_prepare();
	for (int attempt = 1; rc == -EAGAIN && attempt <= ATTEMPTS; attempt++) {
		if (attempt > 1)
			g_usleep(BETWEEN_ATTEMPTS_US);
		block_list_clear(&check->list);
		/* Most of the wait for the drain need not be the target's. */
		wait_for_stacks(parts->drain, parts->resolver);
		list_code(check);

		hold_prepare();
		uint64_t began_ns = clock_now_ns();
		rc = hold_begin_reading(check->target->probed.process, STOP_TIMEOUT_NS, err,
					&check->hold);
		if (rc == 0)
			rc = scan_stopped(check, attempt < ATTEMPTS, err);
		resume(check);
		check->outcome->held_ns += clock_now_ns() - began_ns;
		target_note_pause(check->target, began_ns);
		/* The resolver reads files, so a stopped process must not wait for it. */
		name_late_stacks(parts->drain, parts->resolver, check->target->image->image.id,
				 &check->list);
	}
	if (rc == 0 && check->has_new_code)
		list_code(check);
	return rc;
}

static GArray *intact_code(const GArray *ranges)
{
	GArray *code = ARRAY_OF(struct mapped_code);

	FOR_EACH(const struct code_range, range, ranges) {
		struct mapped_code mapped = { { range->start, range->end },
					      range->file_offset,
					      &range->module->file };
		if (module_is_intact(range->module))
			g_array_append_val(code, mapped);
	}
	return code;
}

static void read_suppressions(struct leak_outcome *outcome, const GArray *code)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	FOR_EACH(const struct mapped_code, mapped, code) {
		struct error err;
		if (g_hash_table_add(seen, (void *)mapped->file) &&
		    suppressions_of_module(mapped->file, &err, outcome->suppressions) < 0) {
			g_autofree char *path = text_printable(mapped->file->path);
			g_autofree char *cause = text_printable(err.text);
			WARN(outcome->warnings, WARNING_BAD_SUPPRESSIONS, .names = { path, cause });
		}
	}
}

/* The part of a scan that follows the stop. It reads files. */
static void judge(struct leak_check *check)
{
	struct leak_outcome *outcome = check->outcome;
	uint64_t now_ns = check->list.now_ns;
	uint64_t age_ns = MIN(check->target->parts->options->coverage.older_than_ns, now_ns);
	g_autoptr(GArray) code = intact_code(outcome->code);

	outcome->time_ns = now_ns;
	outcome->reach = stopped_scan_reach(&check->scan, code, now_ns - age_ns);
	outcome->read_bytes = check->scan.scan.read_bytes;
	outcome->suppressions = g_ptr_array_new_with_free_func(g_free);
	if (outcome->reach->lost->len)
		read_suppressions(outcome, code);
}

static void add_caveats(const struct leak_check *check)
{
	const struct coverage *coverage = &check->target->parts->options->coverage;
	struct leak_outcome *outcome = check->outcome;
	const struct block_list *list = &check->list;
	uint64_t left_out = list->left_out + outcome->reach->left_out;

	if (coverage_is_sampled(coverage))
		WARN(lower(outcome, SCAN_SUBSET), WARNING_SCAN_OF_SAMPLES);
	else if (!coverage_is_whole(coverage))
		WARN(lower(outcome, SCAN_SUBSET), WARNING_SCAN_OF_SIZES);

	if (list->lost_events || list->was_ever_blind)
		WARN(lower(outcome, SCAN_DEGRADED), WARNING_SCAN_MISSED_CALLS);
	if (left_out)
		WARN(lower(outcome, SCAN_DEGRADED), WARNING_SCAN_LEFT_OUT, .numbers = { left_out });
	if (outcome->state == SCAN_WHOLE && !check->scan.nodes.footprint &&
	    !check->scan.nodes.is_walked)
		WARN(outcome->warnings, WARNING_SCAN_STALE_POINTERS);
}

void leak_check_run(struct target_list *list, struct target *target, bool is_last)
{
	look_schedule_before_scan(list->looks, target);
	target_list_follow_execs(list, target);
	probing_verify(&target->probed);
	slowdown_read(list->targets, target);

	struct image_facts *image = target->image;
	struct leak_check check = { list->targets, target,
				    .outcome = leak_outcome_new(image->image.pid) };
	struct stopped_look *look = NULL;
	struct error err;
	check.outcome->is_last = is_last;
	image->looks.unjudged_cause = NULL;

	if (!image->probed.allocator) {
		fail(check.outcome, "no allocator was probed in it");
		/* A build runs all kinds of programs; only the command itself must have one. */
		if (!target->probed.is_named)
			check.outcome->state = SCAN_SUBSET;
	} else if (stop_and_scan(&check, &err) < 0) {
		fail(check.outcome, err.text);
	} else {
		judge(&check);
		add_caveats(&check);
		look = stopped_scan_take_look(&check.scan);
		image->looks.unjudged_cause = check.scan.no_look_cause;
	}
	stopped_scan_clear(&check.scan);
	block_list_clear(&check.list);
	leak_outcome_unref(image->leak_outcome);
	image->leak_outcome = check.outcome;
	if (look)
		look_schedule_after_scan(list->looks, target, look);
}

static struct leak_outcome *add_outcome(GPtrArray *outcomes, const struct image_facts *image)
{
	struct leak_outcome *outcome = leak_outcome_new(image->image.pid);
	g_ptr_array_add(outcomes, outcome);
	return outcome;
}

GPtrArray *leak_check_outcomes(const GPtrArray *images, const struct engine_options *options)
{
	g_autoptr(GPtrArray) outcomes =
		g_ptr_array_new_with_free_func((GDestroyNotify)leak_outcome_unref);

	FOR_EACH_POINTER(const struct image_facts, image, images) {
		struct leak_outcome *last = image->leak_outcome;
		enum end_reason reason = image->probed.facts->end.reason;

		if (last)
			g_ptr_array_add(outcomes, g_atomic_rc_box_acquire(last));
		if (!options->leaks || reason == END_RUNNING)
			continue;
		if (reason != END_EXEC && !(last && last->is_last))
			fail(add_outcome(outcomes, image),
			     options->coverage.from_start
				     ? "it ended without stopping for heapwatch"
				     : "it ended first; stop heapwatch before it, or launch it "
				       "with --");
		/* The command may be only a wrapper, such as make, of the program that matters. */
		if (options->coverage.from_start && image->unprofiled.count)
			WARN(lower(add_outcome(outcomes, image), SCAN_DEGRADED),
			     WARNING_CHILDREN_NOT_SCANNED);
	}
	return outcomes->len ? MOVE(outcomes) : NULL;
}
