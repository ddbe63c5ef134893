#include "runtimes/python/layout.h"

#include <criterion/criterion.h>
#include <string.h>

Test(python_layout, a_build_with_other_offsets_is_refused)
{
	/* The words of 3.13's _Py_DebugOffsets that matter. */
	uint64_t table[73] = { [23] = 72,  [24] = 152, [29] = 8,  [31] = 56,  [33] = 70, [35] = 112,
			       [37] = 128, [38] = 136, [39] = 68, [43] = 200, [70] = 40 };
	struct bytes runtime = { (const uint8_t *)table, sizeof(table) };

	cr_expect_not(python_layout_agrees(13, runtime));
	memcpy(table, "xdebugpy", sizeof(*table)); /* NOLINT(bugprone-not-null-terminated-result) */
	cr_expect(python_layout_agrees(13, runtime));
	cr_expect_not(python_layout_agrees(14, runtime));
	cr_expect_not(python_layout_agrees(13, (struct bytes){ runtime.data, 560 }));
	table[43] += 8;
	cr_expect_not(python_layout_agrees(13, runtime));
}
