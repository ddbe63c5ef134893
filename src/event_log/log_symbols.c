#include "event_log/log_symbols.h"

#include <inttypes.h>

#include "event_log/log_format.h"
#include "heapwatch/hash.h"

/* Of a row, which has tabs between them. */
enum {
	PART_NUMBERS,
	PART_MODULE,
	PART_FUNCTION,
	PART_FILE,
	PARTS,
};

static char *escaped(const char *text)
{
	g_autofree char *start = text ? g_strndup(text, strnlen(text, LOG_LONGEST_TEXT)) : NULL;
	return g_strescape(start ?: "", NULL);
}

/* Sysprof gives equal titles one word, so a title has all that tells symbols apart. */
static char *title_of(const struct symbol *symbol)
{
	const char *function = symbol->function ?: "?";

	if (!symbol->file)
		return g_strdup_printf("%.*s", LOG_LONGEST_TEXT, function);
	return g_strdup_printf("%.*s (%.*s:%u)", LOG_LONGEST_TEXT, function, LOG_LONGEST_TEXT,
			       symbol->file, symbol->line);
}

struct logged_symbol *logged_symbol_new(const struct frame *frame, const char *module_path,
					const struct symbol *symbol)
{
	g_autofree char *title = title_of(symbol);
	g_autofree char *function = escaped(symbol->function);
	g_autofree char *file = escaped(symbol->file);
	g_autofree char *row = g_strdup_printf("%" PRIu64 " %" PRIu64 " %d %u\t%s\t%s\t%s",
					       frame->offset, frame->address, symbol->language,
					       symbol->line, module_path, function, file);
	struct logged_symbol *logged = g_malloc(sizeof(*logged) + strlen(title) + strlen(row) + 2);

	*logged = (struct logged_symbol){ .frame = *frame };
	char *after_title = stpcpy(logged->title, title) + 1;
	logged->row = memcpy(after_title, row, strlen(row) + 1);
	return logged;
}

static guint hash_frame(const void *key)
{
	const struct frame *frame = key;
	return hw_mix(frame->offset + frame->module);
}

static gboolean same_frame(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;
	return a->module == b->module && a->offset == b->offset;
}

GHashTable *logged_symbols_new(void)
{
	return g_hash_table_new_full(hash_frame, same_frame, g_free, NULL);
}

char *logged_symbols_add(GHashTable *symbols, struct logged_symbol *symbol,
			 SysprofCaptureWriter *frames)
{
	/* Code that got its name late is in backtraces by its address already. */
	bool is_late = symbol->frame.address && symbol->frame.offset == symbol->frame.address;

	symbol->word = is_late ? symbol->frame.address + 1
			       : sysprof_capture_writer_add_jitmap(frames, symbol->title);
	g_hash_table_add(symbols, symbol);
	return symbol->word ? g_strdup_printf("%" PRIu64 " %s", symbol->word, symbol->row) : NULL;
}

uint64_t logged_symbols_word(GHashTable *symbols, const struct frame *frame)
{
	const struct logged_symbol *symbol = g_hash_table_lookup(symbols, frame);
	return symbol ? symbol->word : 0;
}

static guint hash_word(const void *key)
{
	const struct replayed_symbol *symbol = key;
	return hw_mix(hw_mix(symbol->program) + symbol->word);
}

static gboolean same_word(const void *left, const void *right)
{
	const struct replayed_symbol *a = left, *b = right;
	return a->program == b->program && a->word == b->word;
}

static uint64_t take_number(char **text)
{
	return g_ascii_strtoull(*text, text, 10);
}

/* NULL for an empty one. */
static char *unescaped(const char *text)
{
	/* GLib warns of a backslash at the end. */
	size_t length = strlen(text), backslashes = 0;
	while (backslashes < length && text[length - 1 - backslashes] == '\\')
		backslashes++;

	g_autofree char *plain = backslashes % 2 ? NULL : g_strcompress(text);
	return plain && *plain ? MOVE(plain) : NULL;
}

static void read_row(const char *row, struct modules *modules, GHashTable *symbols)
{
	g_auto(GStrv) parts = g_strsplit(row, "\t", PARTS);
	if (g_strv_length(parts) != PARTS)
		return;
	struct module *module = modules_listed(modules, parts[PART_MODULE]);
	if (!module)
		return;

	char *numbers = parts[PART_NUMBERS];
	struct replayed_symbol *found =
		NEW(struct replayed_symbol, .program = take_number(&numbers));
	found->word = take_number(&numbers);
	found->recorded_offset = take_number(&numbers);
	found->frame.address = take_number(&numbers);

	g_autofree char *function = unescaped(parts[PART_FUNCTION]);
	g_autofree char *file = unescaped(parts[PART_FILE]);
	struct symbol symbol = { function, .file = file };
	symbol.language = take_number(&numbers) % LANGUAGES;
	symbol.line = take_number(&numbers) & INT32_MAX;
	found->frame.module = module->number;
	found->frame.offset = symbol_list_add(module->symbols, &symbol);
	g_hash_table_add(symbols, found);
}

GHashTable *replayed_symbols_read(const struct log_file *file, struct modules *modules)
{
	GHashTable *symbols = g_hash_table_new_full(hash_word, same_word, g_free, NULL);

	FOR_EACH_POINTER(const SysprofCaptureFrame, frame, file->frames) {
		if (log_frame_is(frame, LOG_SYMBOL))
			read_row(((const SysprofCaptureMetadata *)frame)->metadata, modules,
				 symbols);
	}
	return symbols;
}

const struct replayed_symbol *replayed_symbols_find(GHashTable *symbols, uint32_t program,
						    uint64_t word)
{
	return g_hash_table_lookup(symbols, &(struct replayed_symbol){ program, .word = word });
}
