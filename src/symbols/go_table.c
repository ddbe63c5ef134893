/* The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime. */
#include "symbols/go_table.h"

#include "snapshot/contents.h"
#include "symbols/byte_reader.h"

#define MAX_NAME_BYTES 4096
#define MAX_INLINED 64
#define MAX_VALUE_STEPS (1 << 20)

struct go_header {
	uint32_t magic;
	uint8_t zeros[2], instruction_unit, pointer_bytes;
	uint64_t function_count, file_count, unused;
	uint64_t names, units, files, values, functions; /* from the header's start */
};

/* The start of a function's record. It ends with flags and a count, and then come the offsets of
 * its further tables and of its data. */
struct go_record {
	uint32_t entry, name, argument_bytes, defer_return;
	uint32_t frame_table, file_table, line_table, table_count, unit;
};

#define FLAG_OUTERMOST 1
#define FLAG_WRITES_SP 2
#define INLINED_TABLE 2
#define INLINED_DATA 3
#define MODULE_TEXT_WORD 22

struct go_format {
	uint32_t magic;
	uint8_t record_bytes;
	uint8_t function_data_word; /* of the module's record */
	uint8_t inlined_bytes, inlined_name, inlined_caller;
};

static const struct go_format formats[] = {
	{ 0xfffffff0, 40, 38, 20, 12, 16 }, /* Go 1.18 */
	{ 0xfffffff1, 44, 40, 16, 4, 8 },   /* Go 1.20 */
};

/* All ones if it is out of bounds, as the tables write for what is missing. */
static uint32_t number_at(struct bytes bytes, uint64_t offset)
{
	uint32_t number = UINT32_MAX;
	bytes_copy(bytes, offset, &number, sizeof(number));
	return number;
}

/* NULL unless a string begins there. */
static const char *string_at(struct bytes strings, uint32_t offset)
{
	struct bytes rest = bytes_from(strings, offset);
	if (!rest.size || !rest.data[0] || (offset && rest.data[-1]))
		return NULL;
	return (const char *)rest.data;
}

bool is_go_module(const struct elf_file *elf)
{
	return elf &&
	       (elf_file_section(elf, ".go.buildinfo") || elf_file_section(elf, ".gopclntab"));
}

static struct bytes relocations_of(const struct elf_file *elf)
{
	return elf_file_section_bytes(elf, elf_file_section(elf, ".rela.dyn")
						   ?: elf_file_section(elf, ".rela"));
}

/* Some linkers leave the word itself 0, for the loader to fill in. */
static uint64_t pointer_at(const struct elf_file *elf, uint64_t address)
{
	struct bytes relocations = relocations_of(elf);
	uint64_t word = 0;
	Elf64_Rela entry;

	bytes_copy(elf_file_bytes_at(elf, address), 0, &word, sizeof(word));
	for (size_t at = 0; !word && bytes_copy(relocations, at, &entry, sizeof(entry));
	     at += sizeof(entry))
		word = entry.r_offset == address ? entry.r_addend : 0;
	return word;
}

static const struct go_format *format_of(const struct go_header *header)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (header->magic == formats[i].magic && header->instruction_unit == 1 &&
		    header->pointer_bytes == 8)
			return &formats[i];
	}
	return NULL;
}

/* The module's record begins with the addresses of the header and of the names. */
static bool read_module(struct go_table *table, uint64_t module, uint64_t start, uint64_t names)
{
	const struct elf_file *elf = table->elf;
	struct go_header header;

	if (names - start < sizeof(header) || names - start > 2 * sizeof(header))
		return false;
	struct bytes all = elf_file_bytes_at(elf, start);
	if (!bytes_copy(all, 0, &header, sizeof(header)) || header.names != names - start ||
	    !(table->format = format_of(&header)))
		return false;

	table->text = pointer_at(elf, module + 8ULL * MODULE_TEXT_WORD);
	table->function_data = pointer_at(elf, module + 8ULL * table->format->function_data_word);
	table->names = bytes_slice(all, header.names, header.units - header.names);
	table->units = bytes_slice(all, header.units, header.files - header.units);
	table->files = bytes_slice(all, header.files, header.values - header.files);
	table->values = bytes_slice(all, header.values, header.functions - header.values);
	table->functions = bytes_from(all, header.functions);
	table->function_count = MIN(header.function_count, table->functions.size / 8);
	return true;
}

/* No symbol is left to say where the record is, and the table need not have its own section. */
struct go_table go_table_of(const struct elf_file *elf)
{
	struct go_table table = { .elf = elf };
	if (!is_go_module(elf))
		return table;

	const Elf64_Shdr *section =
		elf_file_section(elf, ".go.module") ?: elf_file_section(elf, ".noptrdata");
	struct bytes data = elf_file_section_bytes(elf, section);
	uint64_t words[2];
	for (size_t at = 0; bytes_copy(data, at, words, sizeof(words)); at += 8) {
		if (read_module(&table, section->sh_addr + at, words[0], words[1]))
			return table;
	}

	struct bytes relocations = relocations_of(elf);
	Elf64_Rela pair[2];
	for (size_t at = 0; bytes_copy(relocations, at, pair, sizeof(pair)); at += sizeof(*pair)) {
		if (pair[1].r_offset == pair[0].r_offset + 8 &&
		    read_module(&table, pair[0].r_offset, pair[0].r_addend, pair[1].r_addend))
			break;
	}
	return table;
}

static uint64_t function_start(const struct go_table *table, uint64_t index)
{
	return table->text + number_at(table->functions, 8 * index);
}

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *out)
{
	if (index >= table->function_count)
		return false;

	struct bytes record =
		bytes_from(table->functions, number_at(table->functions, 8 * index + 4));
	const char *name =
		string_at(table->names, number_at(record, offsetof(struct go_record, name)));
	uint8_t flags;
	if (record.size < table->format->record_bytes || !name ||
	    !bytes_copy(record, table->format->record_bytes - 3, &flags, sizeof(flags)))
		return false;

	*out = (struct go_function){
		.name = name,
		.span = { function_start(table, index), function_start(table, index + 1) },
		.is_outermost = flags & FLAG_OUTERMOST,
		.writes_sp = flags & FLAG_WRITES_SP,
		.record = record,
	};
	return true;
}

/* A function's table is a list of steps: a change of the value, and the bytes of code that have it.
 * -1 if it has no such table, or none for the address. */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
			uint64_t field, uint64_t address)
{
	uint32_t offset = number_at(function->record, field);
	struct byte_reader steps = { .rest = bytes_from(table->values, offset) };
	uint64_t end = function->span.start;
	uint32_t value = UINT32_MAX;

	for (int step = 0; offset && step < MAX_VALUE_STEPS; step++) {
		uint32_t change = read_uleb(&steps);
		end += read_uleb(&steps);
		if (steps.failed || (!change && step))
			break;
		value += change >> 1 ^ -(change & 1);
		if (address < end)
			return (int32_t)value;
	}
	return -1;
}

#define VALUE_AT(table, function, field, address)                                                  \
	value_at(table, function, offsetof(struct go_record, field), address)

int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
		       uint64_t address)
{
	return VALUE_AT(table, function, frame_table, address);
}

/* Go's own linker lists C functions too, with nothing but their names. */
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out)
{
	uint64_t low = 0, high = table->function_count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (function_start(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	return go_table_function(table, low, out) && address >= out->span.start &&
	       address < out->span.end && go_frame_bytes(table, out, address) >= 0;
}

static const char *keep_string(GStringChunk *strings, const char *text)
{
	return text ? g_string_chunk_insert_len(strings, text,
						(gssize)strnlen(text, MAX_NAME_BYTES))
		    : NULL;
}

static struct symbol position_at(const struct go_table *table, const struct go_function *function,
				 uint64_t address, GStringChunk *strings)
{
	int32_t file = VALUE_AT(table, function, file_table, address);
	int32_t line = VALUE_AT(table, function, line_table, address);
	if (file < 0 || line < 0)
		return (struct symbol){ 0 };

	uint64_t unit = number_at(function->record, offsetof(struct go_record, unit));
	const char *path = string_at(table->files, number_at(table->units, 4 * (unit + file)));
	return (struct symbol){ .file = keep_string(strings, path), .line = line };
}

/* The record of the innermost inlined call at the address. False if there is none; empty if it
 * cannot be read. */
static bool find_inlined(const struct go_table *table, const struct go_function *function,
			 uint64_t address, struct bytes *call)
{
	const struct go_format *format = table->format;
	uint64_t tables = number_at(function->record, offsetof(struct go_record, table_count));
	uint8_t data_count = 0;
	bytes_copy(function->record, format->record_bytes - 1, &data_count, sizeof(data_count));
	if (tables <= INLINED_TABLE || data_count <= INLINED_DATA)
		return false;

	int32_t index =
		value_at(table, function, format->record_bytes + 4 * INLINED_TABLE, address);
	uint32_t offset =
		number_at(function->record, format->record_bytes + 4 * (tables + INLINED_DATA));
	*call = bytes_slice(elf_file_bytes_at(table->elf, table->function_data + offset),
			    (uint64_t)index * format->inlined_bytes, format->inlined_bytes);
	return index >= 0;
}

void go_table_lookup(const struct go_table *table, uint64_t address, GStringChunk *strings,
		     GArray *symbols)
{
	struct go_function function;
	struct bytes call;
	guint first = symbols->len;

	if (!go_table_find(table, address, &function))
		return;
	struct symbol symbol = position_at(table, &function, address, strings);
	while (find_inlined(table, &function, address, &call)) {
		const char *name =
			string_at(table->names, number_at(call, table->format->inlined_name));
		address = function.span.start + number_at(call, table->format->inlined_caller);
		/* The position at hand is then not the function's own. */
		if (!name || address >= function.span.end || symbols->len - first == MAX_INLINED) {
			g_array_set_size(symbols, first);
			symbol = (struct symbol){ 0 };
			break;
		}
		symbol.function = keep_string(strings, name);
		symbol.inlined = true;
		g_array_append_val(symbols, symbol);
		symbol = position_at(table, &function, address, strings);
	}
	symbol.function = keep_string(strings, function.name);
	g_array_append_val(symbols, symbol);
}
