#include "runtimes/hotspot/code_cache.h"

#include "heapwatch/hash.h"
#include "runtimes/hotspot/numbers.h"

#define MOST_HEAPS 8
#define MOST_SEGMENT_SHIFT 16
#define FREE_SEGMENT 0xff
#define MOST_HOPS 1024
#define MOST_FRAME_WORDS (1 << 17)

/* Where a compiled method's description is. */
struct compiled_tables {
	uint64_t code;
	uint64_t sites; /* in order of pc */
	uint64_t sites_end;
	uint64_t scopes;
	uint64_t metadata;
};

/* A heap has a byte for each segment, which says how far back to look for its block's first. */
static uint64_t blob_in_heap(const struct hotspot_layout *layout, uint64_t heap, uint64_t pc)
{
	uint64_t memory = heap + layout->at[HEAP_MEMORY];
	uint64_t low = hotspot_member(layout, memory, SPACE_LOW, 8);
	if (pc < low || pc >= hotspot_member(layout, memory, SPACE_HIGH, 8))
		return 0;

	uint64_t map = hotspot_member(layout, heap + layout->at[HEAP_SEGMENT_MAP], SPACE_LOW, 8);
	uint64_t shift = hotspot_member(layout, heap, HEAP_SEGMENT_SHIFT, 4);
	if (shift > MOST_SEGMENT_SHIFT)
		return 0;

	uint64_t segment = (pc - low) >> shift;
	for (int i = 0; i < MOST_HOPS; i++) {
		uint64_t hop = hotspot_read(layout, map + segment, 1);
		if (hop == FREE_SEGMENT || hop > segment)
			return 0;
		if (!hop) {
			uint64_t block = low + (segment << shift);
			return hotspot_member(layout, block, BLOCK_USED, 1)
				       ? block + layout->at[BLOCK_BYTES]
				       : 0;
		}
		segment -= hop;
	}
	return 0;
}

static uint64_t blob_at(const struct hotspot_layout *layout, uint64_t pc)
{
	uint64_t array = hotspot_read(layout, layout->at[VM_CODE_HEAPS], 8);
	uint64_t count = hotspot_read(layout, array, 4); /* it begins with its length */
	uint64_t heaps = hotspot_member(layout, array, ARRAY_DATA, 8);
	uint64_t blob = 0;

	for (uint64_t i = 0; !blob && i < MIN(count, MOST_HEAPS); i++)
		blob = blob_in_heap(layout, hotspot_read(layout, heaps + 8 * i, 8), pc);
	return blob;
}

static bool is_in_interpreter(const struct hotspot_layout *layout, uint64_t pc)
{
	uint64_t queue = hotspot_read(layout, layout->at[VM_INTERPRETER], 8);

	return pc - hotspot_member(layout, queue, QUEUE_BUFFER, 8) <
	       hotspot_member(layout, queue, QUEUE_LIMIT, 4);
}

struct java_code hotspot_code_at(const struct hotspot_layout *layout, uint64_t pc)
{
	if (is_in_interpreter(layout, pc))
		return (struct java_code){ JAVA_INTERPRETER, .identity = 1 };
	if (pc + 1 == hotspot_read(layout, layout->at[VM_CALL_STUB_RETURN], 8))
		return (struct java_code){ JAVA_CALL_STUB, .identity = 1 };

	uint64_t blob = blob_at(layout, pc);
	if (!blob)
		return (struct java_code){ .kind = JAVA_ELSEWHERE };

	uint64_t name = hotspot_member(layout, blob, BLOB_NAME, 8);
	uint64_t words = hotspot_member(layout, blob, BLOB_FRAME_WORDS, 4);
	struct java_code code = { JAVA_STUB, blob, words <= MOST_FRAME_WORDS ? 8 * words : 0,
				  name };
	if (hotspot_text_is(layout, name, "nmethod"))
		code.kind = JAVA_COMPILED;
	else if (hotspot_text_is(layout, name, "native nmethod"))
		code.kind = JAVA_NATIVE_WRAPPER;
	if (code.kind != JAVA_STUB)
		code.identity = hotspot_member(layout, blob, COMPILED_ID, 4);
	code.identity = hw_mix(hw_mix(blob) + code.identity) | 1;
	return code;
}

static struct compiled_tables tables_of(const struct hotspot_layout *layout, uint64_t blob)
{
	uint64_t sites = hotspot_member(layout, blob, COMPILED_SITES, 4);

	if (layout->has[COMPILED_SCOPES_BEGIN])
		return (struct compiled_tables){
			hotspot_member(layout, blob, BLOB_CODE_BEGIN, 8),
			blob + sites,
			blob + hotspot_member(layout, blob, COMPILED_DEPENDENCIES, 4),
			hotspot_member(layout, blob, COMPILED_SCOPES_BEGIN, 8),
			blob + hotspot_member(layout, blob, COMPILED_METADATA, 4),
		};

	uint64_t data = hotspot_member(layout, blob, COMPILED_IMMUTABLE_DATA, 8);
	uint64_t scopes = data + hotspot_member(layout, blob, COMPILED_SCOPES, 4);
	return (struct compiled_tables){
		blob + hotspot_member(layout, blob, BLOB_CODE_OFFSET, 4),
		data + sites,
		scopes,
		scopes,
		hotspot_member(layout, blob, BLOB_MUTABLE_DATA, 8) +
			hotspot_member(layout, blob, BLOB_RELOCATION_BYTES, 4),
	};
}

/* The offset of the innermost scope at a return address, or 0. */
static uint32_t scope_at(const struct hotspot_layout *layout, const struct compiled_tables *tables,
			 uint64_t return_address)
{
	int64_t wanted = (int64_t)(return_address - tables->code);
	uint64_t low = 0;
	uint64_t high = (uint32_t)(tables->sites_end - tables->sites) / layout->at[SITE_BYTES];

	while (low < high) {
		uint64_t middle = (low + high) / 2;
		uint64_t site = tables->sites + middle * layout->at[SITE_BYTES];
		int32_t offset = (int32_t)hotspot_member(layout, site, SITE_PC, 4);
		if (offset == wanted)
			return hotspot_member(layout, site, SITE_SCOPE, 4);
		if (offset < wanted)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

/* A scope begins with its caller's offset, its method's number from 1, and its bytecode plus 1. */
static unsigned read_scopes(const struct hotspot_layout *layout,
			    const struct compiled_tables *tables, uint32_t scope,
			    struct java_place places[MOST_JAVA_PLACES])
{
	unsigned count = 0;

	while (scope && count < MOST_JAVA_PLACES) {
		uint8_t bytes[3 * HOTSPOT_NUMBER_BYTES];
		struct byte_reader reader = { .rest = { bytes, sizeof(bytes) } };
		if (!layout->read(layout->memory, tables->scopes + scope, bytes, sizeof(bytes)))
			return 0;

		scope = hotspot_next_number(layout, &reader);
		uint64_t number = hotspot_next_number(layout, &reader);
		uint32_t bytecode = hotspot_next_number(layout, &reader);
		places[count++] = (struct java_place){
			hotspot_read(layout, tables->metadata + 8 * (number - 1), 8),
			MAX(bytecode, 1) - 1,
		};
	}
	return scope ? 0 : count;
}

unsigned hotspot_places_at(const struct hotspot_layout *layout, const struct java_code *code,
			   uint64_t pc, struct java_place places[MOST_JAVA_PLACES])
{
	/* A frame whose code was given up returns to a stub at the end, and has lost its place. */
	if (code->kind == JAVA_NATIVE_WRAPPER ||
	    pc + 1 >= code->blob + hotspot_member(layout, code->blob, COMPILED_STUBS, 4)) {
		places[0] =
			(struct java_place){ hotspot_member(layout, code->blob, COMPILED_METHOD, 8),
					     NO_BYTECODE };
		return 1;
	}

	struct compiled_tables tables = tables_of(layout, code->blob);
	return read_scopes(layout, &tables, scope_at(layout, &tables, pc + 1), places);
}
