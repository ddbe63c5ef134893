/* A JVM's memory, to unwind rules and lines of Java. */
#include "heapwatch/java.h"
#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/jvm.h"
#include "support/fuzz.h"
#include "support/made_jvm.h"

static uint64_t any_variable(void *context G_GNUC_UNUSED, const char *name)
{
	return 0x1000 + g_str_hash(name) % 64 * 8;
}

/* Whether it has a name. */
static bool check_frame(const struct java_frame *frame, struct symbol_list *list)
{
	if (!frame)
		return false;
	g_assert_cmpuint(frame->count, <=, MOST_JAVA_PLACES);
	g_assert_true(frame->rule.kind != HW_RULE_SP || frame->rule.cfa_offset > 0);
	return frame->count && symbol_list_get(list, frame->symbols[0])->function;
}

static bool read_frames(const struct hotspot_layout *layout)
{
	AUTO(symbol_list_free) struct symbol_list *list = symbol_list_new(NULL);
	AUTO(jvm_free) struct jvm *jvm = jvm_new(layout, list, NULL);
	uint64_t interpreted = hw_interpreted_word(MADE_JVM_UPLOAD, MADE_JVM_UPLOAD_CODE + 5);
	bool found = check_frame(jvm_frame(jvm, MADE_JVM_PC), list);

	found &= check_frame(jvm_frame(jvm, interpreted), list);
	jvm_check_some(jvm);
	g_assert_false(jvm_take_change(jvm));
	return found;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct bytes memory = { data, size };
	struct hotspot_layout older = made_jvm_layout(&memory), newer = older;
	struct hotspot_layout exported = { older.read, .memory = &memory };

	if (hotspot_layout_read(&exported, any_variable, NULL))
		read_frames(&exported);
	newer.version = HOTSPOT_NEWEST;
	newer.has[COMPILED_SCOPES_BEGIN] = false;
	read_frames(&newer);
	return read_frames(&older);
}

void fuzz_seeds(void)
{
	uint8_t memory[MADE_JVM_BYTES];

	made_jvm_write(memory);
	seed(memory, sizeof(memory));
}
