#include "engine/resolver/stack_resolver.h"

#include "base/clock.h"
#include "engine/control/control.h"
#include "engine/drain/dispatch.h"
#include "event_log/event_log.h"
#include "modules/modules.h"
#include "modules/moved_code.h"
#include "symbols/cfi.h"
#include "symbols/elf_file.h"
#include "unwind/copies.h"
#include "unwind/finish.h"
#include "unwind/rule_cache.h"

/* A JIT's addresses are never in a file, so looking for one is rationed. */
#define RESCAN_INTERVAL_NS (2 * NS_PER_S)
/* Far longer than HW_WHOLE_COPY_NS, since the drain may be behind the polls. */
#define COPY_LIFE_POLLS 20

struct address_space {
	struct engine *engine;
	struct image *image;
	volatile struct hw_target *shared;
	struct code_map *code;
	struct module *jit; /* made on first use */
	struct stack_copies *copies;
	uint64_t scanned_ns;
	uint64_t rule_space; /* of the stack being finished */
};

struct address_space *address_space_new(struct engine *engine, struct image *image)
{
	struct address_space *space = g_new0(struct address_space, 1);
	space->engine = engine;
	space->image = image;
	space->shared = &engine->ebpf->targets[image->slot];
	space->code = code_map_new();
	space->copies = stack_copies_new(&engine->memory.kept_copies);
	return space;
}

void address_space_free(struct address_space *space)
{
	code_map_free(space->code);
	stack_copies_free(space->copies);
	g_free(space);
}

static bool is_running(const struct address_space *space)
{
	return space->shared->image == space->image->number;
}

/* Makes BPF forget its rules and stack ids, where it could not know that they went stale. */
static void raise_generation(const struct address_space *space)
{
	if (is_running(space))
		__atomic_fetch_add(&space->shared->generation, 1, __ATOMIC_RELAXED);
}

static void log_code(const struct image *image, const struct code_range *range)
{
	const struct module *module = range->module;
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(&module->file);
	struct code_event code = { range->start, range->end, range->file_offset,
				   module->key.id.inode, module->file.path };

	event_log_code(image->log, image->member, module->number, &code,
		       elf ? elf_file_build_id(elf) : NULL);
}

static enum code_change add_code(struct address_space *space, const struct code_range *range)
{
	enum code_change change = code_map_add(space->code, range);
	if (change != CODE_KNOWN && space->image->log)
		log_code(space->image, range);
	if (change == CODE_REPLACED)
		raise_generation(space);
	if (change != CODE_KNOWN && (range->module->plan || range->module->plan_failure))
		control_tell(space->engine->control,
			     &(struct news){ NEWS_ALLOCATOR, space->image, range->time_ns,
					     .code = *range });
	return change;
}

void address_space_add_code(struct address_space *space, const GArray *code_ranges)
{
	bool added = false;
	for (guint i = 0; i < code_ranges->len; i++) {
		const struct code_range *range = &g_array_index(code_ranges, struct code_range, i);
		if (range->module->file.fd >= 0 || !code_map_find(space->code, range->start))
			added |= add_code(space, range) == CODE_ADDED;
	}
	if (added && space->jit)
		raise_generation(space);
}

void address_space_rescan(struct address_space *space)
{
	space->scanned_ns = clock_now_ns();
	g_autoptr(GArray) ranges = modules_scan(space->engine->modules, space->image->process);
	if (is_running(space))
		address_space_add_code(space, ranges);
}

static void refresh_jit(struct address_space *space)
{
	if (space->jit && perf_map_refresh(space->jit->jit))
		raise_generation(space);
}

void address_space_poll(struct address_space *space)
{
	refresh_jit(space);
	stack_copies_age(space->copies, COPY_LIFE_POLLS);
}

/* Code can also arrive by mprotect, or while the ring is full. */
static const struct code_range *find_code(struct address_space *space, uint64_t pc)
{
	const struct code_range *range = code_map_find(space->code, pc);
	if (range || clock_now_ns() - space->scanned_ns < RESCAN_INTERVAL_NS)
		return range;
	address_space_rescan(space);
	return code_map_find(space->code, pc);
}

static struct hw_rule learn_rule(void *context, __u64 pc)
{
	struct address_space *space = context;
	struct rule_cache cache = space->engine->ebpf->rules;
	struct hw_rule rule = rule_cache_find(cache, space->rule_space, pc);
	if (rule.kind != HW_RULE_MISSING)
		return rule;

	const struct code_range *range = find_code(space, pc);
	if (range) {
		struct module *module = range->module;
		if (!module->cfi)
			module->cfi = cfi_open(&module->file);
		rule = cfi_rule(module->cfi, pc - range->start + range->file_offset);
	} else {
		rule.kind = HW_RULE_FRAME_POINTER;
		space->shared->has_jit_rules = true;
	}
	rule_cache_add(cache, space->rule_space, pc, rule);
	return rule;
}

/* A name is taken as it is now, because a JIT reuses its addresses. */
static struct frame jit_frame(struct address_space *space, uint64_t pc, bool *refreshed)
{
	if (!space->jit)
		space->jit = modules_add_jit(space->engine->modules, space->image->process);
	if (!*refreshed)
		refresh_jit(space);
	*refreshed = true;

	uint32_t name = perf_map_find(space->jit->jit, pc);
	return (struct frame){ space->jit->number, name ? name | JIT_NAMED : pc, pc };
}

static void post_stack(struct address_space *space, const struct hw_stack_record *record)
{
	struct frame frames[HW_MAX_FRAMES];
	struct stack_event stack = {
		.id = record->id,
		.generation = record->generation,
		.end = record->state == HW_WALK_COMPLETE ? STACK_COMPLETE
		       : record->state == HW_WALK_CUT	 ? STACK_CUT
							 : STACK_BROKEN,
		.frames = frames,
	};
	uint32_t known_depth = 1;
	bool refreshed = false;

	for (uint32_t i = 0; i < record->depth; i++) {
		uint64_t pc = record->frames[i];
		const struct code_range *range = code_map_find(space->code, pc);
		struct frame frame;
		if (range) {
			const struct plan *plan = range->module->plan;
			frame = (struct frame){ range->module->number,
						pc - range->start + range->file_offset, pc };
			/* The gate only borrows this frame. No call returns there. */
			if (plan && plan->springboard.frame_bytes &&
			    frame.offset + 1 == plan->springboard.file_offset)
				continue;
			stack.in_allocator |= plan && plan_covers(plan, frame.offset);
		} else {
			frame = jit_frame(space, pc, &refreshed);
		}
		frames[stack.depth++] = frame;
		if (range || frame.offset & JIT_NAMED)
			known_depth = stack.depth;
	}
	/* Where a walk by frame pointers went astray, the last words need not be code at all. */
	if (stack.end == STACK_BROKEN)
		stack.depth = MIN(stack.depth, known_depth);

	dispatch_post(space->engine, space->image,
		      &(struct event){ .kind = EVENT_STACK,
				       .tid = record->header.tid,
				       .time_ns = record->header.time_ns,
				       .stack = stack });
}

static void take_stack(struct address_space *space, const struct hw_stack_record *record)
{
	if (record->state != HW_WALK_UNFINISHED) {
		post_stack(space, record);
		return;
	}

	struct hw_stack_record whole;
	memcpy(&whole, record,
	       offsetof(struct hw_stack_record, frames) + record->depth * sizeof(*record->frames));
	space->rule_space = hw_space(space->image->salt, record->generation);
	unwind_finish(&whole, stack_copies_of(space->copies, record), learn_rule, space);
	stack_copies_finish(space->copies, record);
	post_stack(space, &whole);
}

/* A file with no ELF header, where code is or just was, is a copy of that code in a memfd or in
 * huge pages. A scan tells which. */
static void take_code(struct address_space *space, const struct hw_code_record *record)
{
	struct code_range range =
		modules_mapped(space->engine->modules, space->image->process, record);
	bool is_known = code_map_find(space->code, range.start);
	char magic[SELFMAG] = { 0 };

	if (is_known || !space->scanned_ns) {
		bool is_elf = pread(range.module->file.fd, magic, SELFMAG, 0) == SELFMAG &&
			      memcmp(magic, ELFMAG, SELFMAG) == 0;
		struct map_entry entry = { .path = (char *)range.module->file.path };
		if (!is_elf && moved_code_may_be_in(&entry))
			return;
	}
	add_code(space, &range);
}

void address_space_take(struct address_space *space, struct hw_header *record)
{
	if (record->kind == HW_STACK_CHUNK) {
		stack_copies_add(space->copies, (void *)record);
		return;
	}

	if (record->kind == HW_STACK_UNCHANGED) {
		stack_copies_keep(space->copies, (const void *)record);
	} else if (record->kind == HW_STACK) {
		take_stack(space, (const void *)record);
	} else if (record->kind == HW_CODE) {
		take_code(space, (const void *)record);
	} else {
		const struct hw_unmap_record *unmap = (const void *)record;
		code_map_remove(space->code, unmap->address, unmap->address + unmap->size_bytes,
				record->time_ns);
		/* A copy of the code may take its place. */
		space->scanned_ns = 0;
	}
	g_free(record);
}
