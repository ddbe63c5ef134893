#include "support/made_jvm.h"

#define OBJECT_BYTES 0x180
#define SEGMENT_SHIFT 10

/* Addresses. Static members are below the first. */
enum {
	ARRAY = 0x180,
	HEAP = 0x200,
	SEGMENT_MAP = 0x380,
	BLOB_KIND = 0x390,
	SERVE = 0x408,
	UPLOAD_BODY = MADE_JVM_UPLOAD_CODE - OBJECT_BYTES,
	SERVE_BODY = 0x800,
	POOL = 0xa00,
	CLASS = 0xc00,
	TEXTS = 0xd00,
	SCOPES = 0xf00,
	CODE_HEAP = 0x1400,
	BLOB = CODE_HEAP + OBJECT_BYTES,
	SITES = 0x1d00,
	METADATA = 0x1e00,
	CODE = 0x1c00,
};

static uint64_t offset_of(enum hotspot_field field)
{
	if (field == BLOCK_BYTES || field == BODY_BYTES || field == POOL_BYTES)
		return OBJECT_BYTES;
	if (field == SITE_PC || field == SITE_SCOPE || field == SITE_BYTES)
		return 4ULL * (field - SITE_PC);
	if (field == TEXT_LENGTH || field == TEXT_BODY)
		return 2ULL * (field - TEXT_LENGTH);
	return field == HEAP_SEGMENT_MAP ? 0x100 : 8ULL * field;
}

static bool read_bytes_at(void *memory, uint64_t address, void *bytes, size_t length)
{
	return bytes_copy(*(const struct bytes *)memory, address, bytes, length);
}

struct hotspot_layout made_jvm_layout(struct bytes *memory)
{
	struct hotspot_layout layout = { read_bytes_at, memory, .version = 17 };

	for (enum hotspot_field field = 0; field < HOTSPOT_FIELDS; field++) {
		layout.at[field] = offset_of(field);
		layout.has[field] = true;
	}
	return layout;
}

static void put(uint8_t *memory, uint64_t address, uint32_t value)
{
	memcpy(memory + address, &value, sizeof(value));
}

static void set(uint8_t *memory, uint64_t object, enum hotspot_field field, uint32_t value)
{
	put(memory, object + offset_of(field), value);
}

/* It has 16 bytecodes. The last 12 are on the line after `line`. */
static void write_method(uint8_t *memory, uint32_t method, uint32_t body, uint32_t name,
			 uint8_t line)
{
	const uint8_t lines[] = { 0xff, 0, 2 * line, 4 << 3 | 1, 0 };

	set(memory, method, METHOD_BODY, body);
	set(memory, body, BODY_POOL, POOL);
	set(memory, body, BODY_FLAGS, 1);
	set(memory, body, BODY_CODE_BYTES, 16);
	set(memory, body, BODY_NAME, name);
	memcpy(memory + body + OBJECT_BYTES + 16, lines, sizeof(lines));
}

static void write_class(uint8_t *memory)
{
	const char *texts[] = { "app/Svc", "Svc.java", "upload", "serve" };

	for (uint32_t i = 0; i < sizeof(texts) / sizeof(*texts); i++) {
		uint32_t text = TEXTS + 0x40 * i;
		set(memory, text, TEXT_LENGTH, strlen(texts[i]));
		memcpy(memory + text + offset_of(TEXT_BODY), texts[i], strlen(texts[i]) + 1);
		put(memory, POOL + OBJECT_BYTES + 8 * i, text);
	}
	set(memory, POOL, POOL_CLASS, CLASS);
	set(memory, POOL, POOL_SOURCE_FILE, 1);
	set(memory, CLASS, CLASS_NAME, TEXTS);
	write_method(memory, MADE_JVM_UPLOAD, UPLOAD_BODY, 2, 10);
	write_method(memory, SERVE, SERVE_BODY, 3, 20);
}

static void write_code_cache(uint8_t *memory)
{
	set(memory, 0, VM_CODE_HEAPS, ARRAY);
	put(memory, ARRAY, 1);
	set(memory, ARRAY, ARRAY_DATA, ARRAY + 8);
	put(memory, ARRAY + 8, HEAP);
	set(memory, HEAP + offset_of(HEAP_MEMORY), SPACE_LOW, CODE_HEAP);
	set(memory, HEAP + offset_of(HEAP_MEMORY), SPACE_HIGH, MADE_JVM_BYTES);
	set(memory, HEAP + offset_of(HEAP_SEGMENT_MAP), SPACE_LOW, SEGMENT_MAP);
	set(memory, HEAP, HEAP_SEGMENT_SHIFT, SEGMENT_SHIFT);
	memcpy(memory + SEGMENT_MAP, (const uint8_t[]){ 0, 1, 1 }, 3);
	set(memory, CODE_HEAP, BLOCK_USED, 1);
}

static void write_compiled(uint8_t *memory)
{
	const uint8_t scopes[] = { 0xff, /* serve */ 0, 2, 1, /* upload */ 1, 1, 6 };

	memcpy(memory + BLOB_KIND, "nmethod", sizeof("nmethod"));
	set(memory, BLOB, BLOB_NAME, BLOB_KIND);
	set(memory, BLOB, BLOB_FRAME_WORDS, MADE_JVM_FRAME_BYTES / 8);
	set(memory, BLOB, BLOB_CODE_BEGIN, CODE);
	set(memory, BLOB, COMPILED_METHOD, SERVE);
	set(memory, BLOB, COMPILED_STUBS, CODE + 0x80 - BLOB);
	set(memory, BLOB, COMPILED_SITES, SITES - BLOB);
	set(memory, BLOB, COMPILED_DEPENDENCIES, SITES + offset_of(SITE_BYTES) - BLOB);
	set(memory, BLOB, COMPILED_SCOPES_BEGIN, SCOPES);
	set(memory, BLOB, COMPILED_METADATA, METADATA - BLOB);
	set(memory, SITES, SITE_PC, MADE_JVM_PC + 1 - CODE);
	set(memory, SITES, SITE_SCOPE, 4);
	memcpy(memory + SCOPES, scopes, sizeof(scopes));
	put(memory, METADATA, MADE_JVM_UPLOAD);
	put(memory, METADATA + 8, SERVE);
}

void made_jvm_write(uint8_t memory[MADE_JVM_BYTES])
{
	memset(memory, 0, MADE_JVM_BYTES);
	set(memory, 0, VM_MAJOR_VERSION, 17);
	write_class(memory);
	write_code_cache(memory);
	write_compiled(memory);
}

void made_jvm_compile_again(uint8_t memory[MADE_JVM_BYTES])
{
	set(memory, BLOB, COMPILED_ID, 2);
	memory[SCOPES + 4] = 0;
}
