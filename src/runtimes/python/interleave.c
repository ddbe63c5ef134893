#include "runtimes/python/interleave.h"

#include <glib.h>

/* Where the stack pointer moves further between two frames, the stack was switched. */
#define MAX_LOOP_FRAME_BYTES (1 << 20)

struct interleaving {
	const struct python_native_frame *native;
	uint32_t depth;
	uint32_t next_native;
	bool has_left_interpreter; /* some frame so far was not the interpreter's own */
	struct python_pick *picks;
	uint32_t count;
};

static bool is_outside(enum python_role role)
{
	return role == PYTHON_ROLE_NONE || role == PYTHON_ROLE_C_LIBRARY;
}

/* The frame of the call that `end` marks, or with no mark the next call. `depth` if it has none. */
static uint32_t find_loop(const struct interleaving *merge, const struct hw_python_entry *end)
{
	for (uint32_t i = merge->next_native; i < merge->depth; i++) {
		const struct python_native_frame *frame = &merge->native[i];
		if (!end || i + 1 == merge->depth) {
			if (frame->role == PYTHON_ROLE_LOOP)
				return i;
			continue;
		}

		uint32_t bytes = frame[1].stack_pointer - frame->stack_pointer;
		if (!is_outside(frame->role) && bytes < MAX_LOOP_FRAME_BYTES &&
		    end->stack_address - frame->stack_pointer < bytes)
			return i;
	}
	return merge->depth;
}

static void pick_native(struct interleaving *merge, uint32_t until, bool is_outermost)
{
	for (; merge->next_native < until; merge->next_native++) {
		enum python_role role = merge->native[merge->next_native].role;
		bool is_own = role == PYTHON_ROLE_INTERPRETER || role == PYTHON_ROLE_LOOP;
		bool calls_c_library =
			merge->next_native &&
			merge->native[merge->next_native - 1].role == PYTHON_ROLE_C_LIBRARY;

		merge->has_left_interpreter |= is_outside(role);
		if (is_outermost || !is_own || calls_c_library || !merge->has_left_interpreter)
			merge->picks[merge->count++] =
				(struct python_pick){ merge->next_native, false };
	}
}

uint32_t python_interleave(const struct python_native_frame *native, uint32_t depth,
			   const struct hw_python_stack_record *python, bool has_ends,
			   struct python_pick picks[PYTHON_MAX_PICKS])
{
	struct interleaving merge = { native, depth, .picks = picks };
	uint32_t count = MIN(python->count, HW_MAX_PYTHON_ENTRIES);

	for (uint32_t first = 0, last; first < count; first = last + 1) {
		for (last = first; has_ends && python->entries[last].code && last + 1 < count;)
			last++;

		const struct hw_python_entry *end = &python->entries[last];
		uint32_t loop = find_loop(&merge, end->code ? NULL : end);
		/* A mark that ends no frames, and is in no call, says nothing. */
		if (first == last && !end->code && loop == depth)
			continue;

		pick_native(&merge, loop, false);
		merge.next_native += loop < depth;
		merge.has_left_interpreter = true;
		for (uint32_t i = first; i <= last; i++) {
			if (python->entries[i].code)
				picks[merge.count++] = (struct python_pick){ i, true };
		}
	}
	/* Past a Python stack that stops early, native frames would hide the gap. */
	if (python->state == HW_WALK_COMPLETE || !count)
		pick_native(&merge, depth, true);
	return merge.count;
}
