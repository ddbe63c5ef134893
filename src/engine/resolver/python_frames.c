#include "engine/resolver/python_frames.h"

#include "runtimes/python/code_table.h"
#include "runtimes/python/interleave.h"

/* The drain may be well behind the polls. */
#define POLLS_PER_AGE 40

struct python_frames {
	struct modules *modules;
	const struct module *interpreter;
	const struct module *lines;
	struct python_codes *codes;
	GHashTable *waiting[2]; /* records by thread: the newer, then the older */
	unsigned polls;
};

struct python_frames *python_frames_new(struct modules *modules, struct process *process,
					const struct module *interpreter)
{
	return NEW(struct python_frames, modules, interpreter, modules_add_python(modules, process),
		   python_codes_new(interpreter->python->build.minor,
				    module_file_quota(&interpreter->file)),
		   .waiting = { g_hash_table_new_full(NULL, NULL, NULL, g_free),
				g_hash_table_new_full(NULL, NULL, NULL, g_free) });
}

void python_frames_free(struct python_frames *python)
{
	if (!python)
		return;
	python_codes_free(python->codes);
	g_hash_table_unref(python->waiting[0]);
	g_hash_table_unref(python->waiting[1]);
	g_free(python);
}

bool python_frames_take_text(struct python_frames *python,
			     const struct hw_python_text_record *record)
{
	return python_codes_add(python->codes, record);
}

void python_frames_take_stack(struct python_frames *python, struct hw_python_stack_record *record)
{
	g_hash_table_insert(python->waiting[0], GUINT_TO_POINTER(record->header.tid), record);
}

struct hw_python_stack_record *python_frames_of(struct python_frames *python,
						const struct hw_stack_record *stack)
{
	for (size_t age = 0; age < G_N_ELEMENTS(python->waiting); age++) {
		g_autofree struct hw_python_stack_record *record = NULL;
		g_hash_table_steal_extended(python->waiting[age],
					    GUINT_TO_POINTER(stack->header.tid), NULL,
					    (void **)&record);
		if (record && record->id == stack->id)
			return MOVE(record);
	}
	return NULL;
}

void python_frames_age(struct python_frames *python)
{
	if (++python->polls % POLLS_PER_AGE)
		return;

	GHashTable *oldest = python->waiting[1];
	g_hash_table_remove_all(oldest);
	python->waiting[1] = python->waiting[0];
	python->waiting[0] = oldest;
}

static enum python_role role_of(const struct module *module, const struct frame *frame)
{
	if (frame->module != module->number)
		return PYTHON_ROLE_NONE;
	if (python_interpreter_is_loop(module->python, frame->offset))
		return PYTHON_ROLE_LOOP;
	return module->python->is_alone ? PYTHON_ROLE_INTERPRETER : PYTHON_ROLE_SHARED_FILE;
}

static const char *file_name_of(const struct python_frames *python, const struct frame *frame)
{
	return basename(modules_get(python->modules, frame->module)->file.path);
}

static bool is_in_c_library(const struct python_frames *python, const struct frame *frame)
{
	const char *name = file_name_of(python, frame);

	return g_str_has_prefix(name, "libc.") || g_str_has_prefix(name, "libc-2.") ||
	       g_str_has_prefix(name, "ld-musl-");
}

static struct frame line_frame(const struct python_frames *python,
			       const struct hw_python_entry *entry)
{
	struct symbol symbol = python_codes_name(python->codes, entry);

	symbol.language = LANGUAGE_PYTHON;
	return (struct frame){ python->lines->number,
			       symbol_list_add(python->lines->symbols, &symbol), 0 };
}

void python_frames_insert(struct python_frames *python, const struct hw_stack_record *walked,
			  const struct hw_python_stack_record *record,
			  struct frame frames[HW_MAX_FRAMES], struct stack_event *stack)
{
	struct python_native_frame native[HW_MAX_FRAMES];
	struct python_pick picks[PYTHON_MAX_PICKS];
	struct frame before[HW_MAX_FRAMES];

	for (uint32_t i = 0, at = 0; i < stack->depth; at += frames[i++].address != 0) {
		/* The stack lacks some of the frames that were walked, such as a gate's. And lines
		 * of Java have no address. */
		while (frames[i].address && at + 1 < walked->depth &&
		       walked->frames[at] != frames[i].address)
			at++;
		before[i] = frames[i];
		native[i] =
			(struct python_native_frame){ role_of(python->interpreter, &frames[i]),
						      record->stack_pointers[at % HW_MAX_FRAMES] };
	}
	for (uint32_t i = 0; i < stack->depth && is_in_c_library(python, &frames[i]); i++)
		native[i].role = PYTHON_ROLE_C_LIBRARY;

	uint32_t count = python_interleave(native, stack->depth, record,
					   python->interpreter->python->build.minor >= 11, picks);

	stack->depth = MIN(count, HW_MAX_FRAMES);
	for (uint32_t i = 0; i < stack->depth; i++)
		frames[i] = picks[i].is_python
				    ? line_frame(python, &record->entries[picks[i].index])
				    : before[picks[i].index];
	if (record->state == HW_WALK_BROKEN)
		stack->end = STACK_BROKEN;
	else if (stack->end == STACK_COMPLETE &&
		 (count > stack->depth || record->state == HW_WALK_CUT))
		stack->end = STACK_CUT;
}

bool python_frames_is_greenlet(const struct python_frames *python, const struct frame *frame)
{
	const char *name = file_name_of(python, frame);

	return g_str_has_prefix(name + (*name == '_'), "greenlet.");
}

/* A greenlet has its own chain of Python frames. So where the module is further out than all of
 * them, it has started one. That takes no symbols, which a distribution's build lacks. */
void python_frames_end_greenlet(const struct python_frames *python, const struct frame *frames,
				struct stack_event *stack)
{
	uint32_t depth = 0;

	for (uint32_t i = stack->depth; i && frames[i - 1].module != python->lines->number; i--)
		depth = python_frames_is_greenlet(python, &frames[i - 1]) ? i : depth;
	if (depth) {
		stack->depth = depth;
		stack->end = STACK_COMPLETE;
	}
}
