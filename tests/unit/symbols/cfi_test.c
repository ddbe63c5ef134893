#include "support/deadline.h"
#include "symbols/cfi.h"
#include "symbols/frame_table.h"
#include "symbols/specimen.h"

TestSuite(cfi, .init = set_deadline);

static bool rules_equal(struct hw_rule a, struct hw_rule b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

static struct hw_rule rule_at(const struct specimen *module, uint64_t address)
{
	AUTO(cfi_close) struct cfi *cfi = cfi_open(&module->file);
	return cfi_rule(cfi, specimen_offset(module, address));
}

static uint64_t address_of_code(const struct specimen *module, const char *code, size_t size)
{
	struct bytes image = module->elf->contents;
	const uint8_t *found = memmem(image.data, image.size, code, size);
	uint64_t address = 0;
	cr_assert(found && elf_file_address_of(module->elf, found - image.data, &address));
	return address;
}

static const char *next_word(const char *text)
{
	text += strcspn(text, " ");
	return text + strspn(text, " ");
}

/* readelf has no column for a register that the function leaves alone. */
static const char *cell(const char *headings, const char *row, const char *heading)
{
	for (headings = next_word(headings); *headings; headings = next_word(headings)) {
		if (g_str_has_prefix(headings, heading))
			return row;
		row = next_word(row);
	}
	return "u";
}

/* MISSING for what readelf does not spell out: expressions, and registers that break its columns.
 */
static struct hw_rule rule_from_readelf(const char *headings, const char *row)
{
	if (strstr(row, "exp") || strchr(row, '('))
		return (struct hw_rule){ .kind = HW_RULE_MISSING };

	const char *cfa = cell(headings, row, "CFA");
	const char *return_address = strrchr(row, ' ') + 1;
	const char *bp = cell(headings, row, "rbp");
	const char *bx = cell(headings, row, "rbx");
	bool is_on_bx = g_str_has_prefix(cfa, "rbx");
	long bx_words = *bx == 'c' ? -strtol(bx + 1, NULL, 10) / 8 : is_on_bx ? HW_BX_LOST : 0;
	if (strcmp(return_address, "u") == 0)
		return (struct hw_rule){ .kind = HW_RULE_OUTERMOST };
	if (strcmp(return_address, "c-8") != 0 ||
	    !(g_str_has_prefix(cfa, "rsp") || g_str_has_prefix(cfa, "rbp") || is_on_bx))
		return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };

	return (struct hw_rule){
		.kind = cfa[1] == 's' ? HW_RULE_SP
			: is_on_bx    ? HW_RULE_BX
				      : HW_RULE_BP,
		.bx_words = bx_words >= 0 && bx_words <= HW_BX_MOST_WORDS ? bx_words : HW_BX_LOST,
		.cfa_offset = strtol(cfa + 3, NULL, 10),
		.saved_bp = *bp == 'c' ? HW_BP_AT_CFA : HW_BP_UNCHANGED,
		.bp_offset = *bp == 'c' ? strtol(bp + 1, NULL, 10) : 0,
	};
}

static void expect_readelf_agrees(const struct specimen *module, const char *name, size_t min_rows)
{
	AUTO(cfi_close) struct cfi *cfi = cfi_open(&module->file);
	g_autofree char *path = fixture_path(name);
	g_autofree char *command =
		g_strconcat("readelf --debug-dump=frames-interp,no-follow-links ", path, NULL);
	g_autofree char *output = command_output(command);
	const char *headings = "";
	uint64_t function_end = 0;
	size_t rows = 0;

	for (char *line = output, *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		uint64_t address = strtoull(line, NULL, 16);
		uint64_t offset;
		if (strstr(line, " CIE") || strstr(line, " FDE "))
			function_end =
				strstr(line, "..") ? strtoull(strrchr(line, '.') + 1, NULL, 16) : 0;
		else if (strstr(line, " LOC "))
			headings = line;
		if (strspn(line, "0123456789abcdef") != 16 || address >= function_end ||
		    !elf_file_offset_of(module->elf, address, &offset))
			continue;

		struct hw_rule expected = rule_from_readelf(headings, g_strchomp(line));
		if (expected.kind == HW_RULE_MISSING)
			continue;
		if (!rules_equal(cfi_rule(cfi, offset), expected))
			cr_assert_fail("%s\n%s\n%s", name, headings, line);
		rows++;
	}
	cr_expect_geq(rows, min_rows, "%s has %zu rows", name, rows);
}

Test(cfi, every_row_of_the_system_libraries_agrees_with_readelf)
{
	const char *paths[] = { SYSTEM_LIBC, "/lib/x86_64-linux-gnu/libstdc++.so.6" };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		AUTO(specimen_free) struct specimen *library = specimen_new(paths[i]);
		expect_readelf_agrees(library, paths[i], 20000);
	}
}

Test(cfi, the_header_lists_where_each_entry_starts)
{
	AUTO(specimen_free) struct specimen *libc = specimen_new(SYSTEM_LIBC);
	struct frame_section section = frame_section_eh(libc->elf);
	struct frame_header header = frame_header_of(libc->elf);
	struct frame_entry entry;
	size_t functions = 0, faults = 0;

	for (uint64_t offset = 0; frame_section_next(&section, &offset, &entry);) {
		if (!entry.size)
			continue;
		struct span around = frame_header_around(&header, entry.start + entry.size - 1);
		faults += around.start != entry.start || around.end < entry.start + entry.size;
		functions++;
	}
	cr_expect_gt(functions, 1000);
	cr_expect_eq(faults, 0);
	cr_expect_eq(frame_header_around(&header, 1).start, 0);
	cr_expect_eq(frame_header_around(&header, INT64_MAX).end, UINT64_MAX);
}

Test(cfi, a_static_executable_needs_no_search_table)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc-static");
	cr_assert_null(elf_file_segment(program->elf, PT_GNU_EH_FRAME));
	expect_readelf_agrees(program, "gcc-static", 5000);
}

Test(cfi, debug_frame_serves_in_the_module_or_its_debug_file)
{
	AUTO(specimen_free) struct specimen *whole = specimen_new("gcc-debug-frame");
	AUTO(specimen_free) struct specimen *stripped = specimen_new("gcc-debug-frame.stripped");
	uint64_t address = specimen_function(whole, "main").address;

	expect_readelf_agrees(whole, "gcc-debug-frame", 5);
	cr_expect_eq(rule_at(stripped, address).kind, HW_RULE_FRAME_POINTER);
	fixture_install("gcc-debug-frame.debug", stripped->root, "/bin/gcc-debug-frame.debug");
	expect_readelf_agrees(stripped, "gcc-debug-frame", 5);
}

Test(cfi, each_unusual_form_has_its_rule)
{
	const struct {
		const char *function;
		struct hw_rule rule;
	} cases[] = {
		{ "no_cfi", { .kind = HW_RULE_FRAME_POINTER } },
		{ "large_frame", { .kind = HW_RULE_SP, .cfa_offset = 0x100000 } },
		{ "frame_too_large", { .kind = HW_RULE_UNSUPPORTED } },
		{ "cfa_in_rbx", { .kind = HW_RULE_BX, .cfa_offset = 8, .bx_words = HW_BX_LOST } },
		{ "cfa_in_r12", { .kind = HW_RULE_UNSUPPORTED } },
		{ "bx_too_far", { .kind = HW_RULE_SP, .cfa_offset = 8, .bx_words = HW_BX_LOST } },
		{ "bp_in_register", { .kind = HW_RULE_UNSUPPORTED } },
		{ "bp_too_far", { .kind = HW_RULE_UNSUPPORTED } },
		{ "return_address_moved", { .kind = HW_RULE_UNSUPPORTED } },
		{ "return_address_undefined", { .kind = HW_RULE_OUTERMOST } },
		{ "restore_without_remember", { .kind = HW_RULE_UNSUPPORTED } },
		{ "huge_register_number", { .kind = HW_RULE_SP, .cfa_offset = 8 } },
		{ "signal_frame", { .kind = HW_RULE_SIGNAL } },
	};
	AUTO(specimen_free) struct specimen *library = specimen_new("frames.so");

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct elf_function function = specimen_function(library, cases[i].function);
		struct hw_rule rule = rule_at(library, function.address + function.size - 1);
		cr_expect(rules_equal(rule, cases[i].rule), "%s", cases[i].function);
	}
}

Test(cfi, a_realigned_stack_keeps_its_cfa_below_bp)
{
	AUTO(specimen_free) struct specimen *library = specimen_new("realigned.so");
	struct elf_function function = specimen_function(library, "realigned");
	struct hw_rule expected = { .kind = HW_RULE_AT_BP,
				    .cfa_offset = -8,
				    .saved_bp = HW_BP_AT_BP };

	cr_expect(
		rules_equal(rule_at(library, function.address + function.size * 3 / 4), expected));
}

Test(cfi, a_plt_slot_has_one_more_word_after_its_push)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc");
	uint64_t slot = elf_file_section(program->elf, ".plt")->sh_addr + 16;

	cr_expect(rules_equal(rule_at(program, slot + 6),
			      (struct hw_rule){ .kind = HW_RULE_SP, .cfa_offset = 8 }));
	cr_expect(rules_equal(rule_at(program, slot + 11),
			      (struct hw_rule){ .kind = HW_RULE_SP, .cfa_offset = 16 }));
}

Test(cfi, a_signal_handler_returns_to_a_signal_frame)
{
	const char *paths[] = { SYSTEM_LIBC, "/lib/ld-musl-x86_64.so.1" };
	const char sigreturn[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		AUTO(specimen_free) struct specimen *libc = specimen_new(paths[i]);
		uint64_t address = address_of_code(libc, sigreturn, sizeof(sigreturn) - 1);
		cr_expect_eq(rule_at(libc, address - 1).kind, HW_RULE_SIGNAL, "%s", paths[i]);
	}
}

Test(cfi, start_code_without_cfi_is_outermost)
{
	AUTO(specimen_free) struct specimen *loader = specimen_new("/lib64/ld-linux-x86-64.so.2");
	uint64_t after_constructors = address_of_code(loader, "\x4c\x89\xec\x41\xff\xe4", 6);
	cr_expect_eq(rule_at(loader, after_constructors - 8).kind, HW_RULE_OUTERMOST);
	cr_expect_neq(rule_at(loader, after_constructors + 6).kind, HW_RULE_OUTERMOST);

	AUTO(specimen_free) struct specimen *program = specimen_new("musl");
	cr_expect_eq(rule_at(program, program->elf->entry + 21).kind, HW_RULE_OUTERMOST);

	AUTO(specimen_free) struct specimen *musl = specimen_new("/lib/ld-musl-x86_64.so.1");
	uint64_t call_in_clone = address_of_code(musl, "\x5f\x41\xff\xd1", 4);
	cr_expect_eq(rule_at(musl, call_in_clone + 3).kind, HW_RULE_OUTERMOST);
}

Test(cfi, a_file_that_cannot_be_read_has_none)
{
	AUTO(cfi_close) struct cfi *cfi = cfi_open(&(struct module_file){ .fd = -1 });
	cr_expect_eq(cfi_rule(cfi, 0x1000).kind, HW_RULE_FRAME_POINTER);
}
