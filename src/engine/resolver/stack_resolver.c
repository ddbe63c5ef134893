#include "engine/resolver/stack_resolver.h"

#include "base/clock.h"
#include "engine/resolver/jit_frames.h"
#include "engine/resolver/python_frames.h"
#include "engine/resolver/symbol_logger.h"
#include "engine/shared/page_checks.h"
#include "engine/shared/python_setup.h"
#include "event_log/event_log.h"
#include "gate/frames.h"
#include "symbols/cfi.h"
#include "symbols/elf_file.h"
#include "symbols/go_rule.h"
#include "unwind/copies.h"
#include "unwind/finish.h"

/* A JIT's addresses are never in a file, so looking for one is rationed. */
#define RESCAN_INTERVAL_NS (2 * NS_PER_S)
/* Far longer than HW_WHOLE_COPY_NS, since the drain may be behind the polls. */
#define COPY_LIFE_POLLS 20

struct stack_resolver {
	const struct resolver_parts *parts;
	struct image image;
	struct process *process;
	volatile struct hw_target *shared;
	struct code_map *code;
	struct jit_frames jit;
	struct python_frames *python;  /* or NULL */
	struct code_range interpreter; /* whose frames those are */
	struct symbol_logger *symbols; /* or NULL */
	struct stack_copies *copies;
	uint64_t scanned_ns;
	uint64_t rule_key; /* see hw_space; of the stack being finished */
};

struct stack_resolver *stack_resolver_new(const struct resolver_parts *parts,
					  const struct image *image, struct process *process)
{
	return NEW(struct stack_resolver, parts, *image, process, &parts->targets[image->slot],
		   code_map_new(), .jit = { .modules = parts->modules, .process = process },
		   .symbols = symbol_logger_new(parts->log, image->id, parts->modules),
		   .copies = stack_copies_new(parts->kept_copies));
}

void stack_resolver_free(struct stack_resolver *stacks)
{
	code_map_free(stacks->code);
	symbol_logger_free(stacks->symbols);
	jit_frames_clear(&stacks->jit);
	python_frames_free(stacks->python);
	stack_copies_free(stacks->copies);
	process_unref(stacks->process);
	g_free(stacks);
}

static bool is_running(const struct stack_resolver *stacks)
{
	return stacks->shared->image == stacks->image.number;
}

/* Makes BPF forget its rules and stack ids, where it could not know that they went stale. */
static void raise_generation(const struct stack_resolver *stacks)
{
	if (is_running(stacks))
		__atomic_fetch_add(&stacks->shared->generation, 1, __ATOMIC_RELAXED);
}

static void log_code(const struct stack_resolver *stacks, const struct code_range *range)
{
	const struct module *module = range->module;
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(&module->file);
	struct code_event code = { range->start, range->end, range->file_offset,
				   module->key.id.inode, module->file.path };

	event_log_code(stacks->parts->log, stacks->image.id, module->number, &code,
		       elf ? elf_file_build_id(elf) : NULL);
}

/* Of several interpreters in one process, the first counts for as long as it is mapped. */
static void add_interpreter(struct stack_resolver *stacks, const struct code_range *range)
{
	const struct code_range *first = code_map_find(stacks->code, stacks->interpreter.start);
	if (first && first->module == stacks->interpreter.module)
		return;

	if (stacks->python)
		raise_generation(stacks);
	python_frames_free(stacks->python);
	stacks->python = python_frames_new(stacks->parts->modules, stacks->process, range->module);
	stacks->interpreter = *range;
	python_setup(stacks->shared, stacks->image.number, range);
}

static void add_go_runtime(struct stack_resolver *stacks, const struct code_range *range)
{
	struct hw_go go;
	if (go_find_threads(&range->module->file, (struct span){ range->start, range->end },
			    range->file_offset, &go) &&
	    is_running(stacks))
		stacks->shared->go = go;
}

static enum code_change add_code(struct stack_resolver *stacks, const struct code_range *range)
{
	if (jit_frames_claim_code(&stacks->jit, range))
		return CODE_KNOWN;

	enum code_change change = code_map_add(stacks->code, range);
	if (change != CODE_KNOWN && stacks->parts->log)
		log_code(stacks, range);
	if (change != CODE_KNOWN && has_readable_python(range))
		add_interpreter(stacks, range);
	if (change != CODE_KNOWN)
		add_go_runtime(stacks, range);
	if (change == CODE_REPLACED)
		raise_generation(stacks);
	if (change != CODE_KNOWN &&
	    (range->module->plan || range->module->plan_failure || range->module->python))
		control_post(stacks->parts->control,
			     (struct control_message){ CONTROL_MAPPED_ALLOCATOR, stacks->image.id,
						       .code = *range });
	return change;
}

void stack_resolver_add_code(struct stack_resolver *stacks, const GArray *code_ranges)
{
	bool added = false;
	FOR_EACH(const struct code_range, range, code_ranges) {
		if (range->module->file.fd >= 0 || !code_map_find(stacks->code, range->start))
			added |= add_code(stacks, range) == CODE_ADDED;
	}
	if (added && stacks->jit.module)
		raise_generation(stacks);
}

void stack_resolver_rescan(struct stack_resolver *stacks)
{
	stacks->scanned_ns = clock_now_ns();
	g_autoptr(GArray) ranges = modules_scan(stacks->parts->modules, stacks->process);
	if (is_running(stacks))
		stack_resolver_add_code(stacks, ranges);
}

void stack_resolver_poll(struct stack_resolver *stacks)
{
	if (jit_frames_poll(&stacks->jit))
		raise_generation(stacks);
	symbol_logger_poll(stacks->symbols);
	stack_copies_age(stacks->copies, COPY_LIFE_POLLS);
	if (stacks->python)
		python_frames_age(stacks->python);
}

void stack_resolver_check_pages(struct stack_resolver *stacks, GArray *checks)
{
	page_checks_answer(stacks->parts->drain, &stacks->image, stacks->shared, stacks->process,
			   checks);
}

/* Code can also arrive by mprotect, or while the ring is full. */
static const struct code_range *find_code(struct stack_resolver *stacks, uint64_t pc)
{
	const struct code_range *range = code_map_find(stacks->code, pc);
	if (range || clock_now_ns() - stacks->scanned_ns < RESCAN_INTERVAL_NS)
		return range;
	stack_resolver_rescan(stacks);
	return code_map_find(stacks->code, pc);
}

static struct hw_rule learn_rule(void *context, __u64 pc)
{
	struct stack_resolver *stacks = context;
	struct rule_cache cache = stacks->parts->rules;
	struct hw_rule rule = rule_cache_find(cache, stacks->rule_key, pc);
	if (rule.kind != HW_RULE_MISSING)
		return rule;

	const struct code_range *range = find_code(stacks, pc);
	if (range && gate_is_module(&range->module->file)) {
		rule = gate_frame_rule(&range->module->file,
				       pc - range->start + range->file_offset);
	} else if (range) {
		struct module *module = range->module;
		if (!module->cfi)
			module->cfi = cfi_open(&module->file);
		rule = cfi_rule(module->cfi, pc - range->start + range->file_offset);
	} else {
		rule = jit_frames_rule(&stacks->jit, pc);
		stacks->shared->has_jit_rules = true;
	}
	rule_cache_add(cache, stacks->rule_key, pc, rule);
	return rule;
}

static void post_stack(struct stack_resolver *stacks, const struct hw_stack_record *record,
		       const struct hw_python_stack_record *python)
{
	struct frame frames[HW_MAX_FRAMES];
	struct stack_event stack = {
		.id = record->id,
		.generation = record->generation,
		.end = record->state == HW_WALK_COMPLETE ? STACK_COMPLETE
		       : record->state == HW_WALK_CUT	 ? STACK_CUT
							 : STACK_BROKEN,
	};
	/* No allocator calls greenlet, so one that is further out is another greenlet's leftover.
	 */
	bool is_past_greenlet = false;

	for (uint32_t i = 0; i < record->depth; i++) {
		uint64_t pc = record->frames[i];
		/* The stack was unreadable or is damaged. Such a word would pass for JIT_NAMED. */
		if (pc >= HW_HIGHEST_PC && !hw_is_interpreted(pc)) {
			stack.end = STACK_BROKEN;
			break;
		}

		const struct code_range *range = code_map_find(stacks->code, pc);
		/* A gate has a frame only while it calls an allocator. */
		if (range && gate_is_module(&range->module->file)) {
			stack.in_allocator |= !is_past_greenlet;
			continue;
		}

		struct frame frame;
		if (range) {
			const struct plan *plan = range->module->plan;
			frame = (struct frame){ range->module->number,
						pc - range->start + range->file_offset, pc };
			/* The gate only borrows this frame. No call returns there. */
			if (plan && plan->springboard.frame_bytes &&
			    frame.offset + 1 == plan->springboard.file_offset)
				continue;
			is_past_greenlet |=
				stacks->python && python_frames_is_greenlet(stacks->python, &frame);
			stack.in_allocator |=
				!is_past_greenlet && plan && plan_covers(plan, frame.offset);
		} else {
			frame = jit_frames_unnamed(&stacks->jit, pc);
		}
		frames[stack.depth++] = frame;
	}
	if (jit_frames_finish(&stacks->jit, frames, &stack))
		raise_generation(stacks);
	if (python)
		python_frames_insert(stacks->python, record, python, frames, &stack);
	if (stacks->python && (!python || python->state == HW_WALK_COMPLETE))
		python_frames_end_greenlet(stacks->python, frames, &stack);

	stack.frames = g_memdup2(frames, stack.depth * sizeof(*frames));
	symbol_logger_add(stacks->symbols, &stack);
	struct event event = { EVENT_STACK, .tid = record->header.tid,
			       .time_ns = record->header.time_ns, .stack = stack };
	drain_post(stacks->parts->drain,
		   (struct drain_message){ DRAIN_EVENT, stacks->image.id, .event = event });
}

static void take_stack(struct stack_resolver *stacks, const struct hw_stack_record *record)
{
	g_autofree struct hw_python_stack_record *python =
		stacks->python ? python_frames_of(stacks->python, record) : NULL;
	if (record->state != HW_WALK_UNFINISHED) {
		post_stack(stacks, record, python);
		return;
	}

	struct hw_stack_record whole;
	memcpy(&whole, record,
	       offsetof(struct hw_stack_record, frames) + record->depth * sizeof(*record->frames));
	stacks->rule_key = hw_space(stacks->image.salt, record->generation);
	unwind_finish(&whole, stack_copies_of(stacks->copies, record), learn_rule, stacks,
		      python ? python->stack_pointers : NULL);
	stack_copies_finish(stacks->copies, record);
	post_stack(stacks, &whole, python);
}

/* A copy of a file's code in a memfd or in huge pages passes for a JIT's here. A scan tells. */
static void take_code(struct stack_resolver *stacks, const struct hw_code_record *record)
{
	struct code_range range = modules_mapped(stacks->parts->modules, stacks->process, record);

	add_code(stacks, &range);
}

void stack_resolver_take(struct stack_resolver *stacks, struct hw_header *record)
{
	if (record->kind == HW_STACK_CHUNK) {
		stack_copies_add(stacks->copies, (void *)MOVE(record));
	} else if (record->kind == HW_STACK_UNCHANGED) {
		stack_copies_keep(stacks->copies, (const void *)record);
	} else if (record->kind == HW_STACK) {
		take_stack(stacks, (const void *)record);
	} else if (record->kind == HW_PYTHON_STACK) {
		if (stacks->python)
			python_frames_take_stack(stacks->python, (void *)MOVE(record));
	} else if (record->kind == HW_PYTHON_TEXT) {
		if (stacks->python && python_frames_take_text(stacks->python, (const void *)record))
			raise_generation(stacks);
	} else if (record->kind == HW_CODE) {
		take_code(stacks, (const void *)record);
	} else {
		const struct hw_unmap_record *unmap = (const void *)record;
		code_map_remove(stacks->code, unmap->address, unmap->address + unmap->size_bytes,
				record->time_ns);
		/* A copy of the code may take its place. */
		stacks->scanned_ns = 0;
	}
	g_free(record);
}
