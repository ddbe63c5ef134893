#include "runtimes/hotspot/methods.h"

#include "base/page.h"
#include "heapwatch/hash.h"
#include "runtimes/hotspot/numbers.h"

#define MOST_TEXT_BYTES 1024
#define HAS_LINE_TABLE 1
#define LONG_LINE_ENTRY 0xff
#define MOST_LINE_TABLE_BYTES (64 << 10)

/* HotSpot calls it the ConstMethod. The bytecodes follow it, and then the line table. */
static uint64_t body_of(const struct hotspot_layout *layout, uint64_t method)
{
	return hotspot_member(layout, method, METHOD_BODY, 8);
}

static uint64_t pool_entry(const struct hotspot_layout *layout, uint64_t pool, uint64_t index)
{
	return index ? hotspot_read(layout, pool + layout->at[POOL_BYTES] + 8 * index, 8) : 0;
}

static uint64_t name_of(const struct hotspot_layout *layout, uint64_t body, uint64_t pool)
{
	return pool_entry(layout, pool, hotspot_member(layout, body, BODY_NAME, 2));
}

struct java_place hotspot_interpreted_place(const struct hotspot_layout *layout, uint64_t method,
					    uint16_t low_bits)
{
	uint64_t first = body_of(layout, method) + layout->at[BODY_BYTES];
	return (struct java_place){ method, (uint16_t)(low_bits - first) };
}

uint64_t hotspot_method_identity(const struct hotspot_layout *layout, uint64_t method)
{
	uint64_t body = body_of(layout, method);
	uint64_t pool = hotspot_member(layout, body, BODY_POOL, 8);
	uint64_t class = hotspot_member(layout, pool, POOL_CLASS, 8);
	uint64_t class_name = hotspot_member(layout, class, CLASS_NAME, 8);

	return class_name
		       ? hw_mix(hw_mix(body + hw_mix(class_name)) + name_of(layout, body, pool)) | 1
		       : 0;
}

/* NULL if it is empty or cannot be read. */
static char *read_text(const struct hotspot_layout *layout, uint64_t text)
{
	size_t length = hotspot_member(layout, text, TEXT_LENGTH, 2);
	char bytes[MOST_TEXT_BYTES];

	length = MIN(length, sizeof(bytes));
	if (!length || !layout->read(layout->memory, text + layout->at[TEXT_BODY], bytes, length) ||
	    !bytes[0])
		return NULL;
	return g_strndup(bytes, length);
}

/* Entries are in the order of the source, so the best may be anywhere. False if `table` ends
 * before its last one. */
static bool find_line(const struct hotspot_layout *layout, struct bytes table, uint32_t wanted,
		      uint32_t *out)
{
	struct byte_reader reader = { .rest = table };
	uint32_t bytecode = 0, line = 0, best_bytecode = 0, best_line = 0;

	for (uint8_t entry; (entry = read_fixed(&reader, 1));) {
		bool is_long = entry == LONG_LINE_ENTRY;
		bytecode += is_long ? hotspot_next_change(layout, &reader) : entry >> 3U;
		line += is_long ? hotspot_next_change(layout, &reader) : entry & 7U;
		if (bytecode <= wanted && bytecode >= best_bytecode) {
			best_bytecode = bytecode;
			best_line = line;
		}
		if (bytecode == wanted)
			break;
	}
	if (!reader.failed)
		*out = best_line <= UINT16_MAX ? best_line : 0;
	return !reader.failed;
}

static uint32_t line_of(const struct hotspot_layout *layout, uint64_t body, uint32_t bytecode)
{
	uint64_t code_bytes = hotspot_member(layout, body, BODY_CODE_BYTES, 2);
	uint64_t start = body + layout->at[BODY_BYTES] + code_bytes;
	g_autofree uint8_t *table = NULL;
	uint32_t line = 0;

	if (bytecode >= code_bytes ||
	    !(hotspot_member(layout, body, BODY_FLAGS, 1) & HAS_LINE_TABLE))
		return 0;
	/* Its length is not stored, and the next page may not be mapped. */
	for (size_t size = 0, more; size < MOST_LINE_TABLE_BYTES; size += more) {
		more = page_bytes() - (start + size) % page_bytes();
		table = g_realloc(table, size + more);
		if (!layout->read(layout->memory, start + size, table + size, more) ||
		    find_line(layout, (struct bytes){ table, size + more }, bytecode, &line))
			break;
	}
	return line;
}

/* A class file has only the last part, and by convention the package is its directory. */
static char *source_of(const struct hotspot_layout *layout, uint64_t pool, uint64_t class,
		       const char *class_name)
{
	uint64_t index = layout->has[POOL_SOURCE_FILE]
				 ? hotspot_member(layout, pool, POOL_SOURCE_FILE, 2)
			 : layout->has[CLASS_SOURCE_FILE]
				 ? hotspot_member(layout, class, CLASS_SOURCE_FILE, 2)
				 : 0;
	g_autofree char *file = read_text(layout, pool_entry(layout, pool, index));
	const char *slash = strrchr(class_name, '/');

	return file ? g_strdup_printf("%.*s%s", slash ? (int)(slash + 1 - class_name) : 0,
				      class_name, file)
		    : NULL;
}

uint32_t hotspot_name_place(const struct hotspot_layout *layout, struct java_place place,
			    struct symbol_list *list)
{
	uint64_t body = body_of(layout, place.method);
	uint64_t pool = hotspot_member(layout, body, BODY_POOL, 8);
	uint64_t class = hotspot_member(layout, pool, POOL_CLASS, 8);
	g_autofree char *class_name =
		read_text(layout, hotspot_member(layout, class, CLASS_NAME, 8));
	g_autofree char *name = read_text(layout, name_of(layout, body, pool));
	if (!class_name || !name)
		return 0;

	g_autofree char *file = source_of(layout, pool, class, class_name);
	g_autofree char *function =
		g_strconcat(g_strdelimit(class_name, "/", '.'), ".", name, NULL);
	uint32_t line = file ? line_of(layout, body, place.bytecode) : 0;
	return symbol_list_add(list, &(struct symbol){ function, file, .line = line });
}
