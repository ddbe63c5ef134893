#include "runtimes/python/interleave.h"

#include <criterion/criterion.h>
#include <glib.h>

#define FRAME_BYTES 0x100
#define FIRST_POINTER 0xfffffe80U /* so that the low half wraps */

/* Native frames are letters: L the loop, i the interpreter's others, s those of a shared file, and
 * any other an extension's. Python frames are capitals, and a digit ends a call in that frame. */
static void expect_stack(const char *native_text, const char *python_text, bool has_ends,
			 enum hw_walk state, const char *expected)
{
	struct python_native_frame native[HW_MAX_FRAMES];
	struct hw_python_stack_record record = { .count = strlen(python_text), .state = state };
	struct python_pick picks[PYTHON_MAX_PICKS];
	char got[64] = "";

	for (uint32_t i = 0; native_text[i]; i++)
		native[i] = (struct python_native_frame){ native_text[i] == 'L' ? PYTHON_ROLE_LOOP
							  : native_text[i] == 'i'
								  ? PYTHON_ROLE_INTERPRETER
							  : native_text[i] == 's'
								  ? PYTHON_ROLE_SHARED_FILE
								  : PYTHON_ROLE_NONE,
							  FIRST_POINTER + i * FRAME_BYTES };
	for (uint32_t i = 0; i < record.count; i++) {
		if (g_ascii_isdigit(python_text[i]))
			record.entries[i].stack_address =
				FIRST_POINTER + (python_text[i] - '0') * FRAME_BYTES + 8;
		else
			record.entries[i].code = 1;
	}

	uint32_t count = python_interleave(native, strlen(native_text), &record, has_ends, picks);
	for (uint32_t i = 0; i < count; i++)
		got[i] = (picks[i].is_python ? python_text : native_text)[picks[i].index];
	cr_expect_str_eq(got, expected);
}

Test(interleave, the_interpreter_stays_only_at_the_ends)
{
	expect_stack("iiLixiLim", "AB2C6", true, HW_WALK_COMPLETE, "iiABxCim");
	expect_stack("xiLim", "A2", true, HW_WALK_COMPLETE, "xAim");
}

Test(interleave, a_program_that_holds_the_interpreter_keeps_its_frames)
{
	expect_stack("sLssLs", "A1B4", true, HW_WALK_COMPLETE, "sAssBs");
}

Test(interleave, a_mark_finds_the_loop_in_a_part_with_no_name)
{
	expect_stack("iixLm", "A1B3", true, HW_WALK_COMPLETE, "iAxBm");
}

Test(interleave, a_call_that_has_no_frame_yet_shifts_nothing)
{
	expect_stack("LxLm", "A2", true, HW_WALK_COMPLETE, "LxAm");
	expect_stack("LxLm", "0A2", true, HW_WALK_COMPLETE, "xAm");
}

Test(interleave, with_no_marks_each_call_runs_one_frame)
{
	expect_stack("iLiLxLm", "ABC", false, HW_WALK_COMPLETE, "iABxCm");
}

Test(interleave, python_frames_go_on_past_a_broken_native_stack)
{
	expect_stack("xy", "AB5C7", true, HW_WALK_COMPLETE, "xyABC");
	expect_stack("iL", "AB1C7", true, HW_WALK_COMPLETE, "iABC");
	expect_stack("xy", "AB", false, HW_WALK_COMPLETE, "xyAB");
}

Test(interleave, nothing_follows_a_python_stack_that_stops_early)
{
	expect_stack("iLxLim", "A1BC", true, HW_WALK_CUT, "iAxBC");
	expect_stack("iLxLim", "A1", true, HW_WALK_BROKEN, "iA");
	expect_stack("iLm", "", true, HW_WALK_BROKEN, "iLm");
}
