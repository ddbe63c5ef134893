#include "support/deadline.h"
#include "symbols/cfi.h"
#include "symbols/go_rule.h"
#include "symbols/names.h"
#include "symbols/specimen.h"

TestSuite(go_table, .init = set_deadline);

static uint64_t offset_in(const struct specimen *module, const char *function, uint64_t distance)
{
	return specimen_offset(module, specimen_function(module, function).address + distance);
}

static uint64_t last_offset_in(const struct specimen *module, const char *function)
{
	return offset_in(module, function, specimen_function(module, function).size - 1);
}

Test(go_table, an_inlined_call_has_its_own_line_and_its_callers)
{
	AUTO(specimen_free) struct specimen *module = specimen_new("go_table.so");
	AUTO(names_close) struct names *names = names_open(&module->file);
	struct location location = names_lookup(names, offset_in(module, "outer", 8));

	cr_assert_eq(location.symbol_count, 2);
	cr_expect_str_eq(location.symbols[0].function, "main.inner");
	cr_expect(location.symbols[0].inlined && location.symbols[0].line == 20);
	cr_expect_str_eq(location.symbols[1].function, "main.outer");
	cr_expect_str_eq(location.symbols[1].file, "main.go");
	cr_expect(!location.symbols[1].inlined && location.symbols[1].line == 11);
}

Test(go_table, rules_know_the_frame_pointer_and_the_changes_of_stack)
{
	AUTO(specimen_free) struct specimen *module = specimen_new("go_table.so");
	AUTO(cfi_close) struct cfi *cfi = cfi_open(&module->file);
	const struct {
		uint64_t offset;
		struct hw_rule rule;
	} cases[] = {
		{ offset_in(module, "outer", 0),
		  { HW_RULE_SP, HW_BP_UNCHANGED, HW_BX_LOST, 0, 8 } },
		{ offset_in(module, "outer", 8),
		  { HW_RULE_SP, HW_BP_AT_CFA, HW_BX_LOST, -16, 16 } },
		{ offset_in(module, "cgo_call", 5), { .kind = HW_RULE_UNSUPPORTED } },
		{ last_offset_in(module, "cgo_call"),
		  { HW_RULE_GOROUTINE, HW_BP_AT_CFA, HW_BX_LOST, 0, 16 } },
		{ last_offset_in(module, "system_stack"),
		  { HW_RULE_BP, HW_BP_AT_CFA, HW_BX_LOST, -16, 16 } },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct hw_rule rule = cfi_rule(cfi, cases[i].offset);
		cr_expect_arr_eq(&rule, &cases[i].rule, sizeof(rule), "case %zu", i);
	}
}

Test(go_table, the_runtimes_code_tells_where_a_thread_keeps_its_goroutine)
{
	AUTO(specimen_free) struct specimen *module = specimen_new("go_table.so");
	const struct span mapping = { 0x7000000, 0x7010000 };
	int32_t distance = 0;
	struct hw_go go;

	cr_assert(go_find_threads(&module->file, mapping, 0, &go));
	bytes_copy(module->elf->contents, go.distance_at - mapping.start, &distance,
		   sizeof(distance));
	cr_expect_eq(distance, -8);
	cr_expect_eq((unsigned)go.goroutine_offset, 184);
	cr_expect_not(go_find_threads(&module->file, mapping, 0x10000, &go));
}
