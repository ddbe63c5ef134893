/* An instruction of a function, copied into the gate. */
#include <Zydis/Zydis.h>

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

/* The copy is the same operation on the same address, and leads back. */
static void check_copy(const struct redirect_step *step, const struct emitter *out)
{
	struct meaning old = meaning_of(step->bytes, step->length, FUNCTION);
	size_t at = 0;

	if (old.mnemonic == ZYDIS_MNEMONIC_CALL) {
		check_pushes(out->bytes->data, FUNCTION + old.length);
		at += CALL_PUSH_BYTES;
		old.mnemonic = ZYDIS_MNEMONIC_JMP;
	}
	struct meaning new = next_emitted(out, &at);
	g_assert_cmpint(new.mnemonic, ==, old.mnemonic);
	g_assert_cmphex(new.target, ==, old.target);
	if (!old.is_direct && !old.target)
		g_assert_cmpmem(out->bytes->data, new.length, step->bytes, old.length);
	if (at < out->bytes->len)
		g_assert_cmphex(next_emitted(out, &at).target, ==, FUNCTION + old.length);
	g_assert_cmpuint(at, ==, out->bytes->len);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	struct redirect redirect = { .step_count = 1 };
	struct redirect_step *step = &redirect.steps[0];

	take_bytes(&data, &size, step->bytes, sizeof(step->bytes));
	step->length = meaning_of(step->bytes, sizeof(step->bytes), 0).length;
	struct emitter out = { bytes, FUNCTION + 0x10000 + TAKE(int32_t, data, size), false };

	if (!relocate(&out, &redirect, FUNCTION, 0) || out.out_of_reach)
		return false;
	check_copy(step, &out);
	return true;
}

void fuzz_seeds(void)
{
	seed_text("\x48\x89\xfd");		   /* mov rbp, rdi */
	seed_text("\x74\x30");			   /* je */
	seed_text("\x80\x3d\x11\x22\x33\x04\x01"); /* cmp byte [rip + ...], 1 */
	seed_text("\xe8\x11\x22\x33\x04");	   /* call */
	seed_text("\xff\x15\x11\x22\x33\x04");	   /* call [rip + ...] */
	seed_text("\xff\x25\x11\x22\x33\x04");	   /* jmp [rip + ...] */
}
