#include "symbols/debug_section.h"

#include <glib.h>
#include <zlib.h>

#include "base/log.h"
#include "base/units.h"
#include "symbols/byte_reader.h"

#define MAX_INFLATED_BYTES (1ULL << 30)

static const Elf64_Shdr *find_section(const struct elf_file *elf, const char *prefix,
				      const char *name)
{
	g_autofree char *full_name = g_strconcat(prefix, name, NULL);
	const Elf64_Shdr *section = elf_file_section(elf, full_name);
	return elf_file_section_bytes(elf, section).data ? section : NULL;
}

static struct debug_section inflate_section(const struct elf_file *elf, const char *name,
					    struct bytes packed, uint64_t size)
{
	if (size > MAX_INFLATED_BYTES) {
		log_notice(".debug_%s of build %s inflates to over %s, so it is not used; store it "
			   "uncompressed (objcopy --decompress-debug-sections)",
			   name, elf_file_build_id(elf) ?: "(no id)",
			   units_size(MAX_INFLATED_BYTES).text);
		return (struct debug_section){ 0 };
	}

	uint8_t *data = g_try_malloc(size + 1);
	uLongf inflated_size = size;

	if (!data || uncompress(data, &inflated_size, packed.data, packed.size) != Z_OK) {
		g_free(data);
		return (struct debug_section){ 0 };
	}

	data[inflated_size] = '\0'; /* as in a file_view, the last string ends */
	return (struct debug_section){ { data, inflated_size }, data };
}

/* The older GNU form: "ZLIB", then a big-endian size. */
static struct debug_section read_zdebug(const struct elf_file *elf, const char *name)
{
	struct byte_reader reader = {
		.rest = elf_file_section_bytes(elf, find_section(elf, ".zdebug_", name)),
	};
	read_bytes(&reader, strlen("ZLIB"));
	uint64_t size = __builtin_bswap64(read_fixed(&reader, sizeof(size)));
	return reader.failed ? (struct debug_section){ 0 }
			     : inflate_section(elf, name, reader.rest, size);
}

struct debug_section debug_section_read(const struct elf_file *elf, const char *name)
{
	const Elf64_Shdr *section = find_section(elf, ".debug_", name);
	if (!section)
		return read_zdebug(elf, name);

	struct bytes stored = elf_file_section_bytes(elf, section);
	if (!(section->sh_flags & SHF_COMPRESSED))
		return (struct debug_section){ .bytes = stored };

	Elf64_Chdr header = { 0 };
	memcpy(&header, stored.data, MIN(stored.size, sizeof(header)));
	if (header.ch_type != ELFCOMPRESS_ZLIB)
		return (struct debug_section){ 0 };
	return inflate_section(elf, name, bytes_from(stored, sizeof(header)), header.ch_size);
}

bool debug_section_exists(const struct elf_file *elf, const char *name)
{
	return find_section(elf, ".debug_", name) || find_section(elf, ".zdebug_", name);
}
