#include "machine/decoder.h"
#include "support/deadline.h"
#include "symbols/frame_rule.h"
#include "symbols/specimen.h"

TestSuite(code_rule, .init = set_deadline);

/* Moves `address` past the next call of the section. */
static bool pass_next_call(const struct elf_file *elf, uint64_t *address)
{
	const Elf64_Shdr *text = elf_file_section(elf, ".text");

	for (*address = MAX(*address, text->sh_addr); *address < text->sh_addr + text->sh_size;) {
		struct bytes code = elf_file_bytes_at(elf, *address);
		struct decoded d;
		*address += decode_instruction(code.data, code.size, &d) ? d.info.length : 1;
		if (d.info.mnemonic == ZYDIS_MNEMONIC_CALL)
			return true;
	}
	return false;
}

/* A function that keeps a frame pointer may have a frame of a fixed size, too. */
static bool agrees(struct hw_rule derived, struct hw_rule stated)
{
	bool has_either_base = stated.kind == HW_RULE_BP && derived.kind == HW_RULE_SP;
	return (has_either_base ||
		(derived.kind == stated.kind && derived.cfa_offset == stated.cfa_offset)) &&
	       derived.saved_bp == stated.saved_bp && derived.bp_offset == stated.bp_offset &&
	       (derived.bx_words == stated.bx_words || derived.bx_words == HW_BX_LOST);
}

Test(code_rule, never_contradicts_the_tables_of_glibc)
{
	AUTO(specimen_free) struct specimen *libc = specimen_new(SYSTEM_LIBC);
	struct frame_table *table = frame_table_open_eh(libc->elf);
	size_t calls = 0, tried = 0, derived = 0;
	struct frame_entry entry;

	for (uint64_t address = 0; pass_next_call(libc->elf, &address);) {
		if (calls++ % 8 || !frame_table_find(table, address - 1, &entry))
			continue;
		struct hw_rule stated = frame_rule_at(&entry, address - 1);
		if (stated.kind != HW_RULE_SP && stated.kind != HW_RULE_BP)
			continue;

		struct hw_rule rule = code_rule(libc->elf, address - 1);
		tried++;
		derived += rule.kind != HW_RULE_UNSUPPORTED;
		if (rule.kind != HW_RULE_UNSUPPORTED && !agrees(rule, stated))
			cr_assert_fail("the call before %#lx", address);
	}
	frame_table_close(table);
	cr_expect_gt(tried, 1000);
	cr_expect_gt(derived, tried * 9 / 10);
}

Test(code_rule, nearly_every_call_of_musl_has_one)
{
	AUTO(specimen_free) struct specimen *musl = specimen_new("/lib/ld-musl-x86_64.so.1");
	size_t calls = 0, unknown = 0;

	for (uint64_t address = 0; pass_next_call(musl->elf, &address);) {
		if (calls++ % 2)
			unknown += code_rule(musl->elf, address - 1).kind == HW_RULE_UNSUPPORTED;
	}
	cr_expect_gt(calls, 4000);
	cr_expect_lt(unknown, calls / 200);
}

Test(code_rule, each_shape_of_function_has_its_rule)
{
	const struct {
		const char *label; /* just after a call */
		struct hw_rule rule;
	} cases[] = {
		{ "before_tail_call", { HW_RULE_SP, HW_BP_AT_CFA, 3, -16, 32 } },
		{ "in_variable_frame", { HW_RULE_BP, HW_BP_AT_CFA, HW_BX_UNCHANGED, -16, 16 } },
		{ "never_returning", { HW_RULE_SP, .cfa_offset = 48 } },
		{ "never_returning_or_called", { .kind = HW_RULE_UNSUPPORTED } },
	};
	AUTO(specimen_free) struct specimen *library = specimen_new("bare.so");

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		uint64_t address = specimen_function(library, cases[i].label).address;
		struct hw_rule rule = code_rule(library->elf, address - 1);
		cr_expect_arr_eq(&rule, &cases[i].rule, sizeof(rule), "%s", cases[i].label);
	}
}
