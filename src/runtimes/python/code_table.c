#include "runtimes/python/code_table.h"

#include "base/collections.h"
#include "base/log.h"
#include "runtimes/python/line_table.h"
#include "symbols/symbol_list.h"

/* A program that makes code at run time never stops adding to the table. */
#define MAX_AGE_BYTES (16 << 20)
#define MIN_AGE_BYTES (256 << 10) /* with less, all would be sent again without end */
#define AGES_IN_QUOTA 16
#define CODE_OVERHEAD_BYTES 640

/* Python keeps a file name's undecodable bytes as these code points. */
#define FIRST_ESCAPED_BYTE 0xdc80
#define LAST_ESCAPED_BYTE 0xdcff

struct python_code {
	uint64_t key;
	int32_t first_line;
	struct python_code_text {
		GString *bytes; /* a name's are UTF-8 */
		uint32_t taken_bytes;
		bool is_whole;
	} texts[HW_PYTHON_TEXTS];
};

struct python_code_age {
	GHashTable *by_key;
	struct claim claim;
};

struct python_codes {
	int minor;
	struct python_code_age newer, older;
};

static void free_code(void *data)
{
	struct python_code *code = data;

	for (int text = 0; text < HW_PYTHON_TEXTS; text++)
		g_string_free(code->texts[text].bytes, TRUE);
	g_free(code);
}

static struct python_code_age age_new(struct quota *quota)
{
	return (struct python_code_age){ g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
							       free_code),
					 { .quota = quota } };
}

static void age_clear(struct python_code_age *age)
{
	g_hash_table_unref(age->by_key);
	claim_release(&age->claim);
}

struct python_codes *python_codes_new(int minor, struct quota *quota)
{
	return NEW(struct python_codes, minor, age_new(quota), age_new(quota));
}

void python_codes_free(struct python_codes *codes)
{
	if (!codes)
		return;
	age_clear(&codes->newer);
	age_clear(&codes->older);
	g_free(codes);
}

static void append_characters(GString *name, const struct hw_python_text_record *piece)
{
	size_t width = piece->character_bytes;

	for (size_t at = 0; (width == 1 || width == 2 || width == 4) && at + width <= piece->bytes;
	     at += width) {
		gunichar character = 0;
		memcpy(&character, (const char *)piece->data + at, width);
		if (character >= FIRST_ESCAPED_BYTE && character <= LAST_ESCAPED_BYTE)
			g_string_append_c(name, (char)character);
		else
			g_string_append_unichar(
				name, character && g_unichar_validate(character) ? character : '?');
	}
}

/* Two threads may send the same code at once, so a piece counts only if it is the next. */
static void take_piece(struct python_code *code, const struct hw_python_text_record *piece)
{
	struct python_code_text *text = &code->texts[piece->text];
	if (text->is_whole || piece->start != text->taken_bytes)
		return;

	if (piece->text == HW_PYTHON_LINES)
		g_string_append_len(text->bytes, (const char *)piece->data, piece->bytes);
	else
		append_characters(text->bytes, piece);
	text->taken_bytes += piece->bytes;
	/* One that was cut short may come whole next time. */
	text->is_whole = piece->is_last && !piece->is_cut;
}

static struct python_code *add_code(struct python_code_age *age,
				    const struct hw_python_text_record *piece)
{
	struct python_code *code =
		NEW(struct python_code, piece->code, .first_line = piece->first_line);

	for (int text = 0; text < HW_PYTHON_TEXTS; text++)
		code->texts[text].bytes = g_string_new(NULL);
	g_hash_table_insert(age->by_key, &code->key, code);
	return code;
}

/* A code that is arriving goes on in the new age. */
static void begin_age(struct python_codes *codes, uint64_t arriving)
{
	void *code = NULL;

	g_hash_table_steal_extended(codes->newer.by_key, &arriving, NULL, &code);
	age_clear(&codes->older);
	codes->older = codes->newer;
	codes->newer = age_new(codes->older.claim.quota);
	if (code)
		g_hash_table_insert(codes->newer.by_key, code, code);
}

bool python_codes_add(struct python_codes *codes, const struct hw_python_text_record *piece)
{
	if (piece->text >= HW_PYTHON_TEXTS || piece->bytes > sizeof(piece->data))
		return false;

	struct python_code *code = g_hash_table_lookup(codes->newer.by_key, &piece->code);
	if (code && code->texts[piece->text].is_whole)
		return false;

	const struct quota *quota = codes->newer.claim.quota;
	uint64_t share = quota ? quota->limit_bytes / AGES_IN_QUOTA : MAX_AGE_BYTES;
	bool forgets = codes->newer.claim.bytes >= CLAMP(share, MIN_AGE_BYTES, MAX_AGE_BYTES);
	if (forgets)
		begin_age(codes, piece->code);

	/* A string doubles as it grows. */
	bool was_refused = codes->newer.claim.was_refused;
	if (claim_grow(&codes->newer.claim, 2ULL * piece->bytes + (code ? 0 : CODE_OVERHEAD_BYTES)))
		take_piece(code ?: add_code(&codes->newer, piece), piece);
	else if (!was_refused)
		log_notice(NO_MEMORY_FOR_NAMES);
	return forgets;
}

static const char *name_of(const struct python_code_text *text)
{
	return text->is_whole && text->bytes->len ? text->bytes->str : NULL;
}

struct symbol python_codes_name(const struct python_codes *codes,
				const struct hw_python_entry *entry)
{
	const struct python_code *newer = g_hash_table_lookup(codes->newer.by_key, &entry->code);
	const struct python_code *code =
		newer && newer->texts[HW_PYTHON_LINES].is_whole
			? newer
			: g_hash_table_lookup(codes->older.by_key, &entry->code) ?: newer;
	struct symbol symbol = { .language = LANGUAGE_PYTHON };
	if (!code)
		return symbol;

	const struct python_code_text *lines = &code->texts[HW_PYTHON_LINES];
	symbol.function = name_of(&code->texts[HW_PYTHON_NAME]);
	symbol.file = name_of(&code->texts[HW_PYTHON_FILE]);
	/* A table of 3.9 does not show where it should end. */
	if (lines->is_whole || codes->minor > 9)
		symbol.line = python_line_of(
			codes->minor,
			(struct bytes){ (const uint8_t *)lines->bytes->str, lines->bytes->len },
			code->first_line, entry->offset_bytes);
	return symbol;
}
