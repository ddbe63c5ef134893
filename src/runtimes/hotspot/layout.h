/* runtimes/hotspot/layout.h: where a running HotSpot JVM keeps things, from the tables that it
 * exports for debuggers. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOTSPOT_OLDEST 11
#define HOTSPOT_NEWEST 25

/* Each is an offset in its struct, the address of a static member, or a size. */
enum hotspot_field {
	VM_MAJOR_VERSION,
	VM_CALL_STUB_RETURN,
	VM_INTERPRETER,
	VM_CODE_HEAPS,
	QUEUE_BUFFER,
	QUEUE_LIMIT,
	ARRAY_DATA,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SEGMENT_SHIFT,
	SPACE_LOW,
	SPACE_HIGH,
	BLOCK_USED,
	BLOCK_BYTES,
	BLOB_NAME,
	BLOB_FRAME_WORDS,
	COMPILED_METHOD,
	COMPILED_ID,
	COMPILED_STUBS,
	COMPILED_SITES,
	SITE_PC,
	SITE_SCOPE,
	SITE_BYTES,
	METHOD_BODY,
	BODY_POOL,
	BODY_FLAGS,
	BODY_CODE_BYTES,
	BODY_NAME,
	BODY_BYTES,
	POOL_CLASS,
	POOL_BYTES,
	CLASS_NAME,
	TEXT_LENGTH,
	TEXT_BODY,

	/* Up to JDK 22, a compiled method's tables follow its code. */
	BLOB_CODE_BEGIN,
	COMPILED_SCOPES_BEGIN,
	COMPILED_METADATA,
	COMPILED_DEPENDENCIES,

	/* In JDK 25 they are apart from it. */
	BLOB_CODE_OFFSET,
	BLOB_MUTABLE_DATA,
	BLOB_RELOCATION_BYTES,
	COMPILED_IMMUTABLE_DATA,
	COMPILED_SCOPES,

	/* It has one or the other. */
	POOL_SOURCE_FILE,
	CLASS_SOURCE_FILE,
	HOTSPOT_FIELDS,
};

struct hotspot_layout {
	bool (*read)(void *memory, uint64_t address, void *bytes, size_t length);
	void *memory;
	uint32_t version; /* 0 if it is not known */
	uint64_t at[HOTSPOT_FIELDS];
	bool has[HOTSPOT_FIELDS];
};

/* Gives the address of a variable that libjvm.so exports, or 0. */
typedef uint64_t hotspot_variable_fn(void *context, const char *name);

/* `layout` has only its first two members set. False unless it is of a kind that is understood. */
bool hotspot_layout_read(struct hotspot_layout *layout, hotspot_variable_fn *variable,
			 void *context);

/* An unsigned number of at most 8 bytes. 0 if it cannot be read. */
uint64_t hotspot_read(const struct hotspot_layout *layout, uint64_t address, size_t bytes);

static inline uint64_t hotspot_member(const struct hotspot_layout *layout, uint64_t object,
				      enum hotspot_field field, size_t bytes)
{
	return object ? hotspot_read(layout, object + layout->at[field], bytes) : 0;
}

/* Whether the C string at that address is `text`, which is short. */
bool hotspot_text_is(const struct hotspot_layout *layout, uint64_t address, const char *text);
