#include "engine/resolver/jit_frames.h"

#include <elf.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "engine/resolver/java_frames.h"
#include "gate/frames.h"
#include "modules/moved_code.h"
#include "runtimes/v8/glue.h"
#include "symbols/jit_name.h"

#define NODE_LIBRARY "node:"

void jit_frames_clear(struct jit_frames *jit)
{
	java_frames_free(MOVE(jit->java));
	g_clear_pointer(&jit->v8_glue, g_hash_table_unref);
}

static bool is_only_memory(const struct module_file *file)
{
	struct statfs system;
	struct stat status;

	if (fstatfs(file->fd, &system) < 0 || fstat(file->fd, &status) < 0)
		return moved_code_may_be_in(&(struct map_entry){ .path = (char *)file->path });
	return system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC ||
	       !status.st_nlink || !S_ISREG(status.st_mode);
}

bool jit_frames_claim_code(struct jit_frames *jit, const struct code_range *range)
{
	const struct module_file *file = &range->module->file;
	char magic[SELFMAG] = { 0 };

	if (is_jvm(range->module) && !jit->jvm.module)
		jit->jvm = *range;
	return !range->module->plan && !gate_is_module(file) && is_only_memory(file) &&
	       (pread(file->fd, magic, SELFMAG, 0) < 0 || memcmp(magic, ELFMAG, SELFMAG) != 0);
}

static void begin(struct jit_frames *jit)
{
	if (!jit->module)
		jit->module = modules_add_jit(jit->modules, jit->process);
	if (!jit->java && jit->jvm.module)
		jit->java = java_frames_new(jit->process, &jit->jvm, jit->module);
}

struct hw_rule jit_frames_rule(struct jit_frames *jit, uint64_t pc)
{
	struct hw_rule rule = { .kind = HW_RULE_FRAME_POINTER };

	if (jit->jvm.module) {
		begin(jit);
		java_frames_rule(jit->java, pc, &rule);
	}
	return rule;
}

struct frame jit_frames_unnamed(struct jit_frames *jit, uint64_t word)
{
	begin(jit);
	return (struct frame){ jit->module->number, word, word };
}

static bool take_change(struct jit_frames *jit)
{
	bool changed = jit->module && perf_map_refresh(jit->module->jit);
	return (jit->java && java_frames_take_change(jit->java)) || changed;
}

bool jit_frames_poll(struct jit_frames *jit)
{
	if (jit->java)
		java_frames_poll(jit->java);
	return take_change(jit);
}

static bool is_jit(const struct jit_frames *jit, const struct frame *frame)
{
	return jit->module && frame->module == jit->module->number;
}

static bool is_unnamed(const struct jit_frames *jit, const struct frame *frame)
{
	return is_jit(jit, frame) && !(frame->offset & JIT_NAMED);
}

static bool has_jit(const struct jit_frames *jit, const struct frame *frames, uint32_t depth)
{
	for (uint32_t i = 0; i < depth; i++) {
		if (is_jit(jit, &frames[i]))
			return true;
	}
	return false;
}

/* A name is taken as it is now, because a JIT reuses its addresses. True if it is JavaScript's. */
static bool name_from_map(const struct jit_frames *jit, struct frame *frame)
{
	const char *name =
		perf_map_name(jit->module->jit, perf_map_find(jit->module->jit, frame->address));
	uint32_t number = name ? jit_name_add(jit->module->symbols, name) : 0;

	if (number)
		frame->offset = number | JIT_NAMED;
	return number && jit_name_is_javascript(name);
}

static bool is_of_node(const struct jit_frames *jit, const struct frame *frame)
{
	const char *file = symbol_list_get(jit->module->symbols, (uint32_t)frame->offset)->file;
	return file && g_str_has_prefix(file, NODE_LIBRARY);
}

/* Only a file that JavaScript calls is searched, since that is V8's. */
static void find_v8(struct jit_frames *jit, const struct frame *callee)
{
	void *number = GUINT_TO_POINTER(callee->module);

	if (!jit->v8_glue)
		jit->v8_glue =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	if (!is_jit(jit, callee) && !g_hash_table_contains(jit->v8_glue, number))
		g_hash_table_insert(jit->v8_glue, number,
				    v8_glue_find(&modules_get(jit->modules, callee->module)->file));
}

static bool is_v8_glue(const struct jit_frames *jit, const struct frame *frame)
{
	const GArray *glue = g_hash_table_lookup(jit->v8_glue, GUINT_TO_POINTER(frame->module));
	return glue && v8_glue_has(glue, frame->offset);
}

/* V8 inlines Node's own functions into the program's as those grow hot, and the map does not tell.
 * So they are left out from the start, with V8's glue, of any stack that has one of the program's.
 */
static void settle_javascript(struct jit_frames *jit, struct frame *frames,
			      struct stack_event *stack, const bool *is_javascript)
{
	bool has_program = false;
	uint32_t kept = 1;

	for (uint32_t i = 1; i < stack->depth; i++) {
		if (is_javascript[i])
			find_v8(jit, &frames[i - 1]);
		has_program |= is_javascript[i] && !is_of_node(jit, &frames[i]);
	}
	if (!has_program)
		return;
	for (uint32_t i = 1; i < stack->depth; i++) {
		if (!(is_javascript[i] ? is_of_node : is_v8_glue)(jit, &frames[i]))
			frames[kept++] = frames[i];
	}
	stack->depth = kept;
}

bool jit_frames_finish(struct jit_frames *jit, struct frame *frames, struct stack_event *stack)
{
	bool is_javascript[HW_MAX_FRAMES] = { 0 };

	if (!has_jit(jit, frames, stack->depth))
		return false;
	if (jit->java)
		java_frames_name(jit->java, frames, stack);

	bool changed = take_change(jit);
	for (uint32_t i = 0; i < stack->depth; i++)
		is_javascript[i] = is_unnamed(jit, &frames[i]) && name_from_map(jit, &frames[i]);
	settle_javascript(jit, frames, stack, is_javascript);

	/* Where a walk by frame pointers went astray, the last words need not be code at all. */
	while (stack->end == STACK_BROKEN && stack->depth > 1 &&
	       is_unnamed(jit, &frames[stack->depth - 1]))
		stack->depth--;
	return changed;
}
