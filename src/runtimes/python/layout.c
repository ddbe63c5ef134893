#include "runtimes/python/layout.h"

#include <glib.h>
#include <string.h>

#include "heapwatch/python.h"

#define FIRST_MINOR 9
#define FIRST_WITH_OFFSETS 13
#define OFFSETS_COOKIE "xdebugpy"

/* clang-format off */

/* From the headers of each version, for 64 bits. They do not change between patch releases. */
static const struct hw_python_layout layouts[] = {
	{ /* 3.9 */
	  .thread_id = 176, .thread_frame = 24,
	  .frame_caller = 24, .frame_code = 32, .frame_position = 104, .index_bytes = 1,
	  .code_first_line = 40, .code_bytes = 176, .code_texts = { 112, 104, 120 },
	  .ascii_data = 48, .compact_data = 72 },
	{ /* 3.10 */
	  .thread_id = 176, .thread_frame = 24,
	  .frame_caller = 24, .frame_code = 32, .frame_position = 96, .index_bytes = 2,
	  .code_first_line = 40, .code_bytes = 176, .code_texts = { 112, 104, 120 },
	  .ascii_data = 48, .compact_data = 72 },
	{ /* 3.11 */
	  .thread_id = 152, .thread_frame = 56, .has_cframe = 1, .cframe_frame = 8, .cframe_caller = 16,
	  .frame_caller = 48, .frame_code = 32, .frame_position = 56, .frame_is_entry = 68,
	  .frame_owner = 69,
	  .code_first_line = 72, .code_first_traceable = 168, .code_bytes = 184,
	  .code_texts = { 128, 112, 136 },
	  .ascii_data = 48, .compact_data = 72 },
	{ /* 3.12 */
	  .thread_id = 136, .thread_frame = 56, .has_cframe = 1, .cframe_frame = 0,
	  .frame_caller = 8, .frame_code = 0, .frame_position = 56, .frame_owner = 70,
	  .code_first_line = 68, .code_version = 92, .code_first_traceable = 176, .code_bytes = 192,
	  .code_texts = { 128, 112, 136 },
	  .ascii_data = 40, .compact_data = 56 },
	{ /* 3.13 */
	  .thread_id = 152, .thread_frame = 72,
	  .frame_caller = 8, .frame_code = 0, .frame_position = 56, .frame_owner = 70,
	  .code_first_line = 68, .code_version = 92, .code_first_traceable = 184, .code_bytes = 200,
	  .code_texts = { 128, 112, 136 },
	  .ascii_data = 40, .compact_data = 56 },
	{ /* 3.14 */
	  .thread_id = 152, .thread_frame = 72,
	  .frame_caller = 8, .frame_code = 0, .frame_position = 56, .frame_owner = 74,
	  .code_first_line = 68, .code_version = 92, .code_first_traceable = 192, .code_bytes = 208,
	  .code_texts = { 128, 112, 136 },
	  .ascii_data = 40, .compact_data = 56 },
};

#define MEMBER(name) offsetof(struct hw_python_layout, name)

/* Where _Py_DebugOffsets has a member of the layout, in 3.13 and in 3.14. */
static const struct {
	size_t member;
	size_t places[2];
} told[] = {
	{ MEMBER(thread_frame), { 184, 208 } },
	{ MEMBER(thread_id), { 192, 216 } },
	{ MEMBER(frame_caller), { 232, 256 } },
	{ MEMBER(frame_code), { 240, 264 } },
	{ MEMBER(frame_position), { 248, 272 } },
	{ MEMBER(frame_owner), { 264, 288 } },
	{ MEMBER(code_texts[HW_PYTHON_FILE]), { 280, 320 } },
	{ MEMBER(code_texts[HW_PYTHON_NAME]), { 296, 336 } },
	{ MEMBER(code_texts[HW_PYTHON_LINES]), { 304, 344 } },
	{ MEMBER(code_first_line), { 312, 352 } },
	{ MEMBER(code_bytes), { 344, 384 } },
	{ MEMBER(ascii_data), { 560, 640 } },
};

/* clang-format on */

const struct hw_python_layout *python_layout(int minor)
{
	g_assert((size_t)(minor - FIRST_MINOR) < G_N_ELEMENTS(layouts));
	return &layouts[minor - FIRST_MINOR];
}

bool python_layout_agrees(int minor, struct bytes runtime)
{
	const uint8_t *members = (const uint8_t *)python_layout(minor);
	if (minor < FIRST_WITH_OFFSETS)
		return true;

	for (size_t i = 0; i < G_N_ELEMENTS(told); i++) {
		size_t place = told[i].places[minor - FIRST_WITH_OFFSETS];
		uint64_t offset = members[told[i].member];
		if (runtime.size < place + sizeof(offset) ||
		    memcmp(runtime.data + place, &offset, sizeof(offset)) != 0)
			return false;
	}
	return memcmp(runtime.data, OFFSETS_COOKIE, strlen(OFFSETS_COOKIE)) == 0;
}
