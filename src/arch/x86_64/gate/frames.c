/* A stub calls an allocator in two ways. What follows the call tells the size of its frame; see
 * emit_marked_call and emit_slow_path in stub.c. */
#include "gate/frames.h"

#include <unistd.h>

#include "allocators/instruction.h"
#include "gate/file.h"

bool gate_is_module(const struct module_file *file)
{
	return g_strcmp0(file->path, "/memfd:" GATE_NAME) == 0;
}

static struct hw_rule frame_of(int bytes)
{
	return (struct hw_rule){ HW_RULE_SP, .cfa_offset = bytes + WORD_BYTES };
}

struct hw_rule gate_frame_rule(const struct module_file *file, uint64_t file_offset)
{
	static const uint8_t keep_result[] = { 0x48, 0x89, 0x44, 0x24, 0xf8 };
	static const uint8_t add_to_sp[] = { 0x48, 0x83, 0xc4 };
	struct {
		uint8_t push[5], call[5], add[3], frame_bytes, ret;
	} next;

	if (pread(file->fd, &next, sizeof(next), (off_t)file_offset + 1) != sizeof(next))
		return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
	if (memcmp(&next, keep_result, sizeof(keep_result)) == 0)
		return frame_of(WORD_BYTES);
	if (next.push[0] == 0x68 && next.call[0] == 0xe8 &&
	    memcmp(next.add, add_to_sp, sizeof(add_to_sp)) == 0 && next.ret == 0xc3)
		return frame_of(next.frame_bytes);
	return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}
