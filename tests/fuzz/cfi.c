/* ELF headers, .eh_frame, .debug_frame, Go's table and bare code, to unwind rules. */
#include "symbols/cfi.h"

#include "support/fuzz.h"
#include "symbols/go_rule.h"

#define MOST_FUNCTIONS 16
#define MOST_BYTES_EACH 24

/* BPF and the unwinder switch on these, and read no offset that the kind has no use for. */
static bool check_rule(struct hw_rule rule)
{
	bool has_cfa = rule.kind >= HW_RULE_SP && rule.kind < HW_RULE_SIGNAL;

	g_assert_true(rule.kind != HW_RULE_MISSING && rule.kind <= HW_RULE_UNSUPPORTED);
	g_assert_cmpuint(rule.saved_bp, <=, HW_BP_AT_BP);
	g_assert_true(has_cfa ||
		      (!rule.cfa_offset && !rule.bp_offset && !rule.saved_bp && !rule.bx_words));
	return has_cfa;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	const struct module_file *file = scratch_module(data, size);
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	AUTO(cfi_close) struct cfi *cfi = cfi_open(file);
	struct hw_rule first = cfi_rule(cfi, size / 2);
	struct elf_function function;
	size_t cursor = 0;
	bool found = false;

	for (int i = 0;
	     elf && i < MOST_FUNCTIONS && elf_file_next_function(elf, &cursor, &function); i++) {
		uint64_t offset = 0;
		elf_file_offset_of(elf, function.address, &offset);
		for (uint64_t at = 0; at <= MIN(function.size, MOST_BYTES_EACH); at++)
			found |= check_rule(cfi_rule(cfi, offset + at));
	}

	struct hw_go go;
	if (go_find_threads(file, (struct span){ 0, size }, 0, &go))
		found = true;

	/* Rules are cached, so one must not depend on which were asked for before it. */
	struct hw_rule again = cfi_rule(cfi, size / 2);
	check_rule(first);
	g_assert_cmpmem(&first, sizeof(first), &again, sizeof(again));
	return found;
}

/* The header's pointer to .eh_frame leads out of the file, so there is no section to search. */
static void refuse_a_header_without_its_section(void)
{
	g_autofree char *data = NULL;
	size_t size;
	const int32_t far_away = INT32_MAX;

	g_assert_true(g_file_get_contents(FUZZ_FIXTURES "frames.so", &data, &size, NULL));
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(scratch_module(data, size));
	memcpy(data + elf_file_segment(elf, PT_GNU_EH_FRAME)->p_offset + 4, &far_away,
	       sizeof(far_away));
	refused(data, size);
}

void fuzz_seeds(void)
{
	refuse_a_header_without_its_section();
	seed_file(FUZZ_FIXTURES "frames.so");
	seed_file(FUZZ_FIXTURES "bare.so");
	seed_file(FUZZ_FIXTURES "go_table.so");
	seed_file(FUZZ_FIXTURES "realigned.so");
	seed_file(FUZZ_FIXTURES "debug-frame.so");
}
