#include "runtimes/hotspot/layout.h"

#include <glib.h>
#include <string.h>

/* JDK 25 has about 600 members and 350 types. */
#define MOST_ENTRIES 4096
#define NAME_BYTES 32

static const struct wanted_field {
	enum hotspot_field field;
	const char *type;
	const char *member; /* or NULL for the type's size */
} wanted[] = {
	{ VM_MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version" },
	{ VM_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address" },
	{ VM_INTERPRETER, "AbstractInterpreter", "_code" },
	{ VM_CODE_HEAPS, "CodeCache", "_heaps" },
	{ QUEUE_BUFFER, "StubQueue", "_stub_buffer" },
	{ QUEUE_LIMIT, "StubQueue", "_buffer_limit" },
	{ ARRAY_DATA, "GrowableArray<int>", "_data" },
	{ HEAP_MEMORY, "CodeHeap", "_memory" },
	{ HEAP_SEGMENT_MAP, "CodeHeap", "_segmap" },
	{ HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size" },
	{ SPACE_LOW, "VirtualSpace", "_low" },
	{ SPACE_HIGH, "VirtualSpace", "_high" },
	{ BLOCK_USED, "HeapBlock::Header", "_used" },
	{ BLOCK_BYTES, "HeapBlock", NULL },
	{ BLOB_NAME, "CodeBlob", "_name" },
	{ BLOB_FRAME_WORDS, "CodeBlob", "_frame_size" },
	{ COMPILED_METHOD, "CompiledMethod", "_method" },
	{ COMPILED_METHOD, "nmethod", "_method" },
	{ COMPILED_ID, "nmethod", "_compile_id" },
	{ COMPILED_STUBS, "nmethod", "_stub_offset" },
	{ COMPILED_SITES, "nmethod", "_scopes_pcs_offset" },
	{ SITE_PC, "PcDesc", "_pc_offset" },
	{ SITE_SCOPE, "PcDesc", "_scope_decode_offset" },
	{ SITE_BYTES, "PcDesc", NULL },
	{ METHOD_BODY, "Method", "_constMethod" },
	{ BODY_POOL, "ConstMethod", "_constants" },
	{ BODY_FLAGS, "ConstMethod", "_flags" },
	{ BODY_FLAGS, "ConstMethod", "_flags._flags" },
	{ BODY_CODE_BYTES, "ConstMethod", "_code_size" },
	{ BODY_NAME, "ConstMethod", "_name_index" },
	{ BODY_BYTES, "ConstMethod", NULL },
	{ POOL_CLASS, "ConstantPool", "_pool_holder" },
	{ POOL_BYTES, "ConstantPool", NULL },
	{ CLASS_NAME, "Klass", "_name" },
	{ TEXT_LENGTH, "Symbol", "_length" },
	{ TEXT_BODY, "Symbol", "_body" },
	{ BLOB_CODE_BEGIN, "CodeBlob", "_code_begin" },
	{ COMPILED_SCOPES_BEGIN, "CompiledMethod", "_scopes_data_begin" },
	{ COMPILED_METADATA, "nmethod", "_metadata_offset" },
	{ COMPILED_DEPENDENCIES, "nmethod", "_dependencies_offset" },
	{ BLOB_CODE_OFFSET, "CodeBlob", "_code_offset" },
	{ BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data" },
	{ BLOB_RELOCATION_BYTES, "CodeBlob", "_relocation_size" },
	{ COMPILED_IMMUTABLE_DATA, "nmethod", "_immutable_data" },
	{ COMPILED_SCOPES, "nmethod", "_scopes_data_offset" },
	{ POOL_SOURCE_FILE, "ConstantPool", "_source_file_name_index" },
	{ CLASS_SOURCE_FILE, "InstanceKlass", "_source_file_name_index" },
};

struct layout_reader {
	struct hotspot_layout *layout;
	hotspot_variable_fn *variable;
	void *context;
};

uint64_t hotspot_read(const struct hotspot_layout *layout, uint64_t address, size_t bytes)
{
	uint64_t value = 0;
	return layout->read(layout->memory, address, &value, bytes) ? value : 0;
}

bool hotspot_text_is(const struct hotspot_layout *layout, uint64_t address, const char *text)
{
	char found[NAME_BYTES];
	size_t bytes = strlen(text) + 1;

	return bytes <= sizeof(found) && layout->read(layout->memory, address, found, bytes) &&
	       memcmp(found, text, bytes) == 0;
}

static uint64_t exported(const struct layout_reader *reader, const char *name)
{
	return hotspot_read(reader->layout, reader->variable(reader->context, name), 8);
}

/* False at the entry that ends a table. A name that is too long comes out cut. */
static bool read_name(const struct hotspot_layout *layout, uint64_t pointer, char name[NAME_BYTES])
{
	uint64_t address = hotspot_read(layout, pointer, 8);

	name[NAME_BYTES - 1] = '\0';
	return address && layout->read(layout->memory, address, name, NAME_BYTES - 1);
}

static void note(struct hotspot_layout *layout, const char *type, const char *member,
		 uint64_t value)
{
	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
		if (strcmp(wanted[i].type, type) == 0 && g_strcmp0(wanted[i].member, member) == 0) {
			layout->at[wanted[i].field] = value;
			layout->has[wanted[i].field] = true;
		}
	}
}

static void read_members(const struct layout_reader *reader)
{
	struct hotspot_layout *layout = reader->layout;
	uint64_t entry = exported(reader, "gHotSpotVMStructs");
	uint64_t stride = exported(reader, "gHotSpotVMStructEntryArrayStride");
	uint64_t type_at = exported(reader, "gHotSpotVMStructEntryTypeNameOffset");
	uint64_t member_at = exported(reader, "gHotSpotVMStructEntryFieldNameOffset");
	uint64_t is_static_at = exported(reader, "gHotSpotVMStructEntryIsStaticOffset");
	uint64_t offset_at = exported(reader, "gHotSpotVMStructEntryOffsetOffset");
	uint64_t address_at = exported(reader, "gHotSpotVMStructEntryAddressOffset");
	char type[NAME_BYTES], member[NAME_BYTES];

	for (int i = 0; stride && i < MOST_ENTRIES && read_name(layout, entry + type_at, type) &&
			read_name(layout, entry + member_at, member);
	     i++, entry += stride) {
		bool is_static = hotspot_read(layout, entry + is_static_at, 4);
		note(layout, type, member,
		     hotspot_read(layout, entry + (is_static ? address_at : offset_at), 8));
	}
}

static void read_sizes(const struct layout_reader *reader)
{
	struct hotspot_layout *layout = reader->layout;
	uint64_t entry = exported(reader, "gHotSpotVMTypes");
	uint64_t stride = exported(reader, "gHotSpotVMTypeEntryArrayStride");
	uint64_t type_at = exported(reader, "gHotSpotVMTypeEntryTypeNameOffset");
	uint64_t size_at = exported(reader, "gHotSpotVMTypeEntrySizeOffset");
	char type[NAME_BYTES];

	for (int i = 0; stride && i < MOST_ENTRIES && read_name(layout, entry + type_at, type);
	     i++, entry += stride)
		note(layout, type, NULL, hotspot_read(layout, entry + size_at, 8));
}

static bool has_all(const struct hotspot_layout *layout, enum hotspot_field first,
		    enum hotspot_field last)
{
	return !memchr(&layout->has[first], false, last - first + 1);
}

bool hotspot_layout_read(struct hotspot_layout *layout, hotspot_variable_fn *variable,
			 void *context)
{
	struct layout_reader reader = { layout, variable, context };

	read_members(&reader);
	read_sizes(&reader);
	layout->version = hotspot_read(layout, layout->at[VM_MAJOR_VERSION], 4);
	return layout->version >= HOTSPOT_OLDEST && layout->version <= HOTSPOT_NEWEST &&
	       has_all(layout, VM_MAJOR_VERSION, TEXT_BODY) && layout->at[SITE_BYTES] &&
	       (has_all(layout, BLOB_CODE_BEGIN, COMPILED_DEPENDENCIES) ||
		has_all(layout, BLOB_CODE_OFFSET, COMPILED_SCOPES));
}
