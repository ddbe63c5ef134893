/* The first instructions of a function, moved into the gate. */
#include <Zydis/Zydis.h>

#include "gate/image.h"
#include "gate/relocate.h"
#include "support/fuzz.h"

#define FUNCTION 0x7f1234561000
#define CALL_PUSH_BYTES 13 /* a moved call pushes its return address in two halves */

struct meaning {
	ZydisMnemonic mnemonic;
	uint64_t target; /* of a jump, or of an operand that is relative to rip; or 0 */
	uint8_t length;	 /* 0 if it is no instruction */
	bool is_direct;	 /* a jump, branch or call to a fixed place */
};

static struct meaning meaning_of(const uint8_t *code, size_t size, uint64_t address)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &info, operands)))
		return (struct meaning){ 0 };

	struct meaning meaning = { info.mnemonic, 0, info.length, info.raw.imm[0].is_relative };
	for (unsigned i = 0; i < info.operand_count_visible; i++)
		ZydisCalcAbsoluteAddress(&info, &operands[i], address, &meaning.target);
	return meaning;
}

static struct meaning next_emitted(const struct emitter *out, size_t *at)
{
	g_assert_cmpuint(*at, <, out->bytes->len);
	struct meaning meaning =
		meaning_of(out->bytes->data + *at, out->bytes->len - *at, out->base + *at);
	*at += meaning.length;
	return meaning;
}

static void check_pushes(const uint8_t *code, uint64_t return_address)
{
	uint32_t halves[2];

	memcpy(&halves[0], code + 1, sizeof(*halves));
	memcpy(&halves[1], code + CALL_PUSH_BYTES - sizeof(*halves), sizeof(*halves));
	g_assert_cmpmem(halves, sizeof(halves), &return_address, sizeof(return_address));
}

/* Each instruction is the same operation on the same address, and the last leads back. */
static void check_moved(const struct redirect *redirect, const struct emitter *out,
			const GArray *moved)
{
	size_t from = 0, to = 0;

	for (guint count = 0; from < redirect->moved_bytes; count++) {
		struct moved_instruction place = { FUNCTION + from, out->base + to };
		if (count)
			g_assert_cmpmem(&g_array_index(moved, struct moved_instruction, count - 1),
					sizeof(place), &place, sizeof(place));

		struct meaning old = meaning_of(redirect->bytes + from,
						sizeof(redirect->bytes) - from, place.from);
		from += old.length;
		if (old.mnemonic == ZYDIS_MNEMONIC_CALL) {
			/* The callee must not return into the jump. */
			g_assert_cmpuint(from, >=, REDIRECT_JUMP_BYTES);
			check_pushes(out->bytes->data + to, FUNCTION + from);
			to += CALL_PUSH_BYTES;
			old.mnemonic = ZYDIS_MNEMONIC_JMP;
		}
		struct meaning new = next_emitted(out, &to);
		g_assert_cmpint(new.mnemonic, ==, old.mnemonic);
		g_assert_cmphex(new.target, ==, old.target);
		if (!old.is_direct && !old.target)
			g_assert_cmpmem(out->bytes->data + to - new.length, new.length,
					redirect->bytes + from - old.length, old.length);
	}
	if (to < out->bytes->len)
		g_assert_cmphex(next_emitted(out, &to).target, ==, FUNCTION + from);
	g_assert_cmpuint(to, ==, out->bytes->len);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	g_autoptr(GArray) moved = g_array_new(FALSE, FALSE, sizeof(struct moved_instruction));
	struct redirect redirect = { 0 };

	take_bytes(&data, &size, redirect.bytes, sizeof(redirect.bytes));
	struct emitter out = { bytes, FUNCTION + 0x10000 + TAKE(int32_t, data, size), false };
	while (redirect.moved_bytes < REDIRECT_JUMP_BYTES) {
		size_t at = redirect.moved_bytes;
		redirect.moved_bytes +=
			meaning_of(redirect.bytes + at, sizeof(redirect.bytes) - at, 0).length ?: 1;
	}

	if (!relocate(&out, &redirect, FUNCTION, moved) || out.out_of_reach)
		return false;
	check_moved(&redirect, &out, moved);
	return true;
}

void fuzz_seeds(void)
{
	seed_text("\x41\x54\x55\x48\x89\xfd");	   /* push r12; push rbp; mov rbp, rdi */
	seed_text("\x48\x85\xff\x74\x30");	   /* test rdi, rdi; je */
	seed_text("\x80\x3d\x11\x22\x33\x04\x01"); /* cmp byte [rip + ...], 1 */
	seed_text("\x53\xe8\x11\x22\x33\x04");	   /* push rbx; call */
	seed_text("\xff\x25\x11\x22\x33\x04");	   /* jmp [rip + ...] */
}
