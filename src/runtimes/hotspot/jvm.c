#include "runtimes/hotspot/jvm.h"

#include "base/collections.h"
#include "heapwatch/java.h"
#include "runtimes/hotspot/code_cache.h"

#define CHECKS_AT_ONCE 32
#define MOST_FRAMES 65536
#define FRAME_BYTES 128 /* with its share of the table and the queue */

struct jvm {
	struct hotspot_layout layout;
	struct symbol_list *list;
	GHashTable *frames; /* by word */
	GQueue unchecked;   /* the words of `frames`, least recently checked first */
	struct claim claim;
	bool has_changed;
};

struct jvm *jvm_new(const struct hotspot_layout *layout, struct symbol_list *list,
		    struct quota *quota)
{
	return NEW(struct jvm, *layout, list, g_hash_table_new_full(NULL, NULL, NULL, g_free),
		   .claim.quota = quota);
}

static void forget_all(struct jvm *jvm)
{
	g_hash_table_remove_all(jvm->frames);
	g_queue_clear(&jvm->unchecked);
	claim_release(&jvm->claim);
	jvm->has_changed = true;
}

void jvm_free(struct jvm *jvm)
{
	if (!jvm)
		return;
	forget_all(jvm);
	g_hash_table_unref(jvm->frames);
	g_free(jvm);
}

/* Once the process has gone, what is known is all there is. */
static bool is_readable(const struct jvm *jvm)
{
	return hotspot_read(&jvm->layout, jvm->layout.at[VM_MAJOR_VERSION], 4);
}

static struct java_code code_of(const struct jvm *jvm, uint64_t word)
{
	if (!hw_is_interpreted(word))
		return hotspot_code_at(&jvm->layout, word);
	return (struct java_code){ JAVA_INTERPRETER,
				   .identity = hotspot_method_identity(
					   &jvm->layout, hw_interpreted_method(word)) };
}

static struct hw_rule rule_of(const struct java_code *code, unsigned place_count)
{
	if (code->kind == JAVA_INTERPRETER)
		return (struct hw_rule){ .kind = HW_RULE_INTERPRETED };
	if (code->kind == JAVA_CALL_STUB)
		return (struct hw_rule){ .kind = HW_RULE_FRAME_POINTER };
	/* Compiled code may have pushed registers before a call that has no place. */
	if (!code->frame_bytes || (code->kind == JAVA_COMPILED && !place_count))
		return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
	return hw_compiled_java_rule(code->frame_bytes);
}

static struct java_frame *read_frame(const struct jvm *jvm, uint64_t word,
				     const struct java_code *code)
{
	struct java_place places[MOST_JAVA_PLACES];
	unsigned count = 0;

	if (hw_is_interpreted(word))
		places[count++] =
			hotspot_interpreted_place(&jvm->layout, hw_interpreted_method(word), word);
	else if (code->kind == JAVA_COMPILED || code->kind == JAVA_NATIVE_WRAPPER)
		count = hotspot_places_at(&jvm->layout, code, word, places);

	struct java_frame *frame = g_malloc(sizeof(*frame) + count * sizeof(*frame->symbols));
	*frame = (struct java_frame){ word, code->identity, rule_of(code, count), count };
	for (unsigned i = 0; i < count; i++)
		frame->symbols[i] = hotspot_name_place(&jvm->layout, places[i], jvm->list);
	return frame;
}

static void make_room(struct jvm *jvm)
{
	if (jvm->unchecked.length >= MOST_FRAMES || !claim_grow(&jvm->claim, FRAME_BYTES))
		forget_all(jvm);
}

const struct java_frame *jvm_frame(struct jvm *jvm, uint64_t word)
{
	void *key = GSIZE_TO_POINTER(word);
	struct java_frame *frame = g_hash_table_lookup(jvm->frames, key);
	struct java_code code = code_of(jvm, word);

	if (frame && (frame->identity == code.identity || !is_readable(jvm)))
		return frame->identity ? frame : NULL;
	if (!frame && !code.identity)
		return NULL;

	if (frame) {
		jvm->has_changed = true;
	} else {
		make_room(jvm);
		g_queue_push_tail(&jvm->unchecked, key);
	}
	frame = read_frame(jvm, word, &code);
	/* It may have gone meanwhile. */
	if (!is_readable(jvm))
		frame->identity = 0;
	g_hash_table_insert(jvm->frames, key, frame);
	return frame->identity ? frame : NULL;
}

void jvm_check_some(struct jvm *jvm)
{
	for (guint left = MIN(jvm->unchecked.length, CHECKS_AT_ONCE); left > 0; left--) {
		void *key = g_queue_pop_head(&jvm->unchecked);
		const struct java_frame *frame = g_hash_table_lookup(jvm->frames, key);

		if (frame->identity == code_of(jvm, frame->word).identity || !is_readable(jvm)) {
			g_queue_push_tail(&jvm->unchecked, key);
			continue;
		}
		g_hash_table_remove(jvm->frames, key);
		claim_shrink(&jvm->claim, MIN(jvm->claim.bytes, FRAME_BYTES));
		jvm->has_changed = true;
	}
}

bool jvm_take_change(struct jvm *jvm)
{
	bool has_changed = jvm->has_changed;

	jvm->has_changed = false;
	return has_changed;
}
