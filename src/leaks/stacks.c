#include "leaks/stacks.h"

#include "memory/memory_view.h"
#include "symbols/cfi.h"
#include "symbols/frame_rule.h"

#define MOST_FRAMES 4096

/* The C library's frames before and after main lie where the program's own once did, and leave
 * much of that memory as it was. They keep nothing for the program but its registers. */
static const char *const outer_functions[] = {
	"exit", "quick_exit", "__run_exit_handlers", "__libc_start_main", "__libc_start_call_main",
	NULL,
};

struct walked_frame {
	struct span span;
	const struct module_file *file;
	uint64_t file_offset;
};

struct stack_walk {
	const struct thread_stack *copy;
	const GArray *code, *regions;
	GHashTable *cfis; /* by struct module_file; all the walks share it */
	GArray *frames;	  /* struct walked_frame, innermost first */
	bool ran_past_copy;
};

void thread_stack_free(struct thread_stack *copy)
{
	g_free(copy->words);
	g_array_unref(copy->slots);
	g_free(copy);
}

static __u64 read_copy(void *context, __u64 address)
{
	struct stack_walk *walk = context;
	const struct span span = walk->copy->span;

	walk->ran_past_copy |= address >= span.end;
	return address >= span.start && address < span.end
		       ? walk->copy->words[(address - span.start) / 8]
		       : 0;
}

static struct hw_rule rule_at(GHashTable *cfis, const struct walked_frame *frame)
{
	struct cfi *cfi = g_hash_table_lookup(cfis, frame->file);
	if (!cfi) {
		cfi = cfi_open(frame->file);
		g_hash_table_insert(cfis, (void *)frame->file, cfi);
	}
	return cfi_rule(cfi, frame->file_offset);
}

/* True if the thread seems to run on an array in one of its own frames, as a coroutine may: its
 * calls then end short of its outermost frames, or lead below the stack pointer. */
static bool walk_stack(struct stack_walk *walk)
{
	const struct thread_stack *copy = walk->copy;
	struct hw_regs regs = copy->regs;

	while (walk->frames->len < MOST_FRAMES) {
		const struct mapped_code *code = spans_find(walk->code, regs.pc);
		if (!code) {
			const struct map_entry *region = spans_find(walk->regions, regs.pc);
			return regs.sp <= copy->outer_frame && !(region && region->is_executable);
		}

		uint64_t offset = regs.pc - code->span.start + code->file_offset;
		struct walked_frame frame = { { .start = regs.sp }, code->file, offset };
		struct hw_rule rule = rule_at(walk->cfis, &frame);
		enum hw_walk state = hw_unwind_step(&regs, rule, read_copy, walk);
		if (rule.kind == HW_RULE_UNSUPPORTED || rule.kind == HW_RULE_GOROUTINE ||
		    (walk->ran_past_copy && copy->is_cut))
			return false;
		if (regs.sp < copy->regs.sp)
			return true;
		if (state != HW_WALK_ON)
			return frame.span.start <= copy->outer_frame;
		frame.span.end = regs.sp;
		g_array_append_val(walk->frames, frame);
	}
	return false;
}

enum frame_name {
	FRAME_UNNAMED,
	FRAME_OTHER,
	FRAME_OUTER,
};

static enum frame_name name_frame(const struct elf_file *elf, uint64_t address)
{
	enum frame_name name = FRAME_UNNAMED;
	struct elf_function function;

	for (size_t cursor = 0; elf_file_next_function(elf, &cursor, &function);) {
		if (address - function.address >= function.size)
			continue;
		g_autofree char *unversioned =
			g_strndup(function.name, strcspn(function.name, "@"));
		if (g_strv_contains(outer_functions, unversioned))
			return FRAME_OUTER;
		name = FRAME_OTHER;
	}
	return name;
}

/* struct span: the dead parts of the outer functions' frames. The thread is in _exit, so its first
 * frame tells which file is the C library. A stripped one has no name for what those call. */
static GArray *find_dead_slots(const GArray *frames)
{
	GArray *dead = ARRAY_OF(struct span);
	const struct walked_frame *first = (const void *)frames->data;
	AUTO(elf_file_close)
	struct elf_file *libc = frames->len ? elf_file_open(first->file) : NULL;
	if (!libc)
		return dead;

	struct frame_table *table = frame_table_open_eh(libc);
	enum frame_name caller = FRAME_OTHER;
	for (guint i = frames->len; i-- > 0;) {
		const struct walked_frame *frame = &first[i];
		uint64_t address = 0;
		bool in_libc = frame->file == first->file &&
			       elf_file_address_of(libc, frame->file_offset, &address);
		enum frame_name name = in_libc ? name_frame(libc, address) : FRAME_OTHER;
		bool is_outer =
			name == FRAME_OUTER || (name == FRAME_UNNAMED && caller == FRAME_OUTER);
		struct frame_entry entry;

		caller = name;
		if (!is_outer || !frame_table_find(table, address, &entry))
			continue;
		uint64_t saved_bytes = frame_saved_bytes(&entry, address);
		if (frame->span.start < frame->span.end &&
		    saved_bytes < frame->span.end - frame->span.start) {
			struct span slots = { frame->span.start, frame->span.end - saved_bytes };
			g_array_prepend_val(dead, slots);
		}
	}
	frame_table_close(table);
	return dead;
}

static void add_roots(struct graph *graph, const struct thread_stack *copy, const GArray *code,
		      GHashTable *cfis)
{
	g_autoptr(GArray) frames = ARRAY_OF(struct walked_frame);
	struct stack_walk walk = { copy, code, graph->regions, cfis, frames, false };
	bool runs_on_inner_stack = walk_stack(&walk);

	if (!copy->called_exit)
		g_array_set_size(frames, 0);
	g_autoptr(GArray) dead = find_dead_slots(frames);
	FOR_EACH(const struct stack_slot, slot, copy->slots) {
		if (slot->address < copy->regs.sp ? runs_on_inner_stack
						  : !spans_find(dead, slot->address))
			graph_add_root(graph,
				       slot->edge | (slot->address < copy->regs.sp ? WEAK_EDGE : 0),
				       root_make(ROOT_THREAD, copy->tid));
	}
}

void stacks_add_roots(struct graph *graph, GArray *code)
{
	g_autoptr(GHashTable) cfis =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)cfi_close);

	FOR_EACH_POINTER(const struct thread_stack, copy, graph->stacks)
		add_roots(graph, copy, code, cfis);
}
