#include "runtimes/hotspot/jvm.h"

#include "heapwatch/java.h"
#include <criterion/criterion.h>

#include "support/deadline.h"
#include "support/made_jvm.h"

#define UPLOAD "app.Svc.upload app/Svc.java:11;"
#define INLINED UPLOAD "app.Svc.serve app/Svc.java:20;"

static uint8_t bytes[MADE_JVM_BYTES];
static struct bytes memory = { bytes, sizeof(bytes) };
static struct symbol_list *list;
static struct jvm *jvm;

static void start(void)
{
	struct hotspot_layout layout = made_jvm_layout(&memory);

	set_deadline();
	made_jvm_write(bytes);
	list = symbol_list_new(NULL);
	jvm = jvm_new(&layout, list, NULL);
}

static void stop(void)
{
	jvm_free(jvm);
	symbol_list_free(list);
}

TestSuite(jvm, .init = start, .fini = stop);

static void expect_lines(uint64_t word, const char *expected)
{
	const struct java_frame *frame = jvm_frame(jvm, word);
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; frame && i < frame->count; i++) {
		const struct symbol *symbol = symbol_list_get(list, frame->symbols[i]);
		g_string_append_printf(text, "%s %s:%u;", symbol->function, symbol->file,
				       symbol->line);
	}
	cr_expect_str_eq(text->str, expected, "got %s", text->str);
}

Test(jvm, a_line_is_the_same_interpreted_and_inlined)
{
	expect_lines(MADE_JVM_PC, INLINED);
	expect_lines(hw_interpreted_word(MADE_JVM_UPLOAD, MADE_JVM_UPLOAD_CODE + 5), UPLOAD);
	cr_expect_eq(jvm_frame(jvm, MADE_JVM_PC)->rule.cfa_offset, MADE_JVM_FRAME_BYTES);
}

Test(jvm, code_at_a_reused_address_is_found_changed_and_lends_no_name)
{
	expect_lines(MADE_JVM_PC, INLINED);
	jvm_check_some(jvm);
	cr_expect_not(jvm_take_change(jvm));

	made_jvm_compile_again(bytes);
	jvm_check_some(jvm);
	cr_expect(jvm_take_change(jvm));
	expect_lines(MADE_JVM_PC, UPLOAD);
}

Test(jvm, a_new_stack_does_not_wait_for_the_check)
{
	expect_lines(MADE_JVM_PC, INLINED);
	made_jvm_compile_again(bytes);
	expect_lines(MADE_JVM_PC, UPLOAD);
	cr_expect(jvm_take_change(jvm));
}

Test(jvm, known_frames_outlive_the_process)
{
	expect_lines(MADE_JVM_PC, INLINED);
	memory.size = 0;
	jvm_check_some(jvm);
	expect_lines(MADE_JVM_PC, INLINED);
}

Test(jvm, a_call_that_the_jvm_has_no_place_for_ends_the_walk)
{
	cr_expect_eq(jvm_frame(jvm, MADE_JVM_PC + 1)->rule.kind, HW_RULE_UNSUPPORTED);
}

Test(jvm, a_frame_whose_code_was_given_up_keeps_its_method_and_its_callers)
{
	expect_lines(MADE_JVM_PC + 0x80, "app.Svc.serve app/Svc.java:0;");
	cr_expect_eq(jvm_frame(jvm, MADE_JVM_PC + 0x80)->rule.kind, HW_RULE_SP);
}
