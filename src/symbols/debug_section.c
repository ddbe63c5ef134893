#include "symbols/debug_section.h"

#include <errno.h>
#include <glib.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/units.h"
#include "symbols/byte_reader.h"

#define MAX_INFLATED_BYTES (1ULL << 30)
#define DECOMPRESS "store it uncompressed (objcopy --decompress-debug-sections)"

/* Not in the <elf.h> of glibc 2.36. */
#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

enum storage {
	STORED_NOT,
	STORED_PLAIN,
	STORED_ZLIB,
	STORED_ZSTD,
	STORED_OTHERWISE,
	STORED_DAMAGED,
};

struct stored_section {
	enum storage storage;
	struct bytes bytes;
	uint64_t inflated_bytes;
};

static const Elf64_Shdr *find_section(const struct elf_file *elf, const char *prefix,
				      const char *name)
{
	g_autofree char *full_name = g_strconcat(prefix, name, NULL);
	const Elf64_Shdr *section = elf_file_section(elf, full_name);
	return section && section->sh_type != SHT_NOBITS && section->sh_size ? section : NULL;
}

/* The older GNU form: "ZLIB", then a big-endian size. */
static struct stored_section locate_zdebug(const struct elf_file *elf, const char *name)
{
	const Elf64_Shdr *section = find_section(elf, ".zdebug_", name);
	if (!section)
		return (struct stored_section){ .storage = STORED_NOT };

	struct byte_reader reader = { .rest = elf_file_section_bytes(elf, section) };
	read_bytes(&reader, strlen("ZLIB"));
	uint64_t size = __builtin_bswap64(read_fixed(&reader, sizeof(size)));
	enum storage storage = reader.failed ? STORED_DAMAGED : STORED_ZLIB;
	return (struct stored_section){ storage, reader.rest, size };
}

static struct stored_section locate(const struct elf_file *elf, const char *name)
{
	const Elf64_Shdr *section = find_section(elf, ".debug_", name);
	if (!section)
		return locate_zdebug(elf, name);

	struct bytes bytes = elf_file_section_bytes(elf, section);
	if (!bytes.data)
		return (struct stored_section){ .storage = STORED_DAMAGED };
	if (!(section->sh_flags & SHF_COMPRESSED))
		return (struct stored_section){ STORED_PLAIN, bytes, 0 };

	Elf64_Chdr header = { 0 };
	memcpy(&header, bytes.data, MIN(bytes.size, sizeof(header)));
	enum storage storage = header.ch_type == ELFCOMPRESS_ZLIB   ? STORED_ZLIB
			       : header.ch_type == ELFCOMPRESS_ZSTD ? STORED_ZSTD
								    : STORED_OTHERWISE;
	return (struct stored_section){ storage, bytes_from(bytes, sizeof(header)),
					header.ch_size };
}

bool debug_section_exists(const struct elf_file *elf, const char *name)
{
	return find_section(elf, ".debug_", name) || find_section(elf, ".zdebug_", name);
}

static bool is_compressed(struct stored_section stored)
{
	return stored.storage == STORED_ZLIB || stored.storage == STORED_ZSTD;
}

uint64_t debug_section_cost_bytes(const struct elf_file *elf, const char *name)
{
	struct stored_section stored = locate(elf, name);
	bool inflates = is_compressed(stored) && stored.inflated_bytes <= MAX_INFLATED_BYTES;
	return inflates ? stored.inflated_bytes : 0;
}

/* Given all of its output at once, zstd needs no window of its own, whatever a frame asks for. */
static bool inflate_into(uint8_t *data, struct stored_section stored)
{
	size_t size = stored.inflated_bytes;

	if (stored.storage == STORED_ZSTD)
		return ZSTD_decompress(data, size, stored.bytes.data, stored.bytes.size) == size;

	/* Nearly every run inflates libc's debug file, and this takes a third of zlib's time. */
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	bool is_whole = inflater &&
			libdeflate_zlib_decompress(inflater, stored.bytes.data, stored.bytes.size,
						   data, size, NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(inflater);
	return is_whole;
}

/* Into a mapping, which unlike malloc's heap is sure to go back to the system. As in a file_view,
 * a zero follows, so the last string ends. */
static int inflate_section(struct stored_section stored, struct debug_section *out)
{
	size_t size = stored.inflated_bytes;
	uint8_t *data =
		mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return -ENOMEM;

	if (!inflate_into(data, stored)) {
		munmap(data, size + 1);
		return -EINVAL;
	}
	*out = (struct debug_section){ { data, size }, true };
	return 0;
}

int debug_section_read(const struct elf_file *elf, const char *name, struct error *err,
		       struct debug_section *out)
{
	struct stored_section stored = locate(elf, name);

	if (stored.storage == STORED_NOT || stored.storage == STORED_PLAIN) {
		*out = (struct debug_section){ .bytes = stored.bytes };
		return 0;
	}
	if (stored.storage == STORED_OTHERWISE)
		return error_set(err, -ENOTSUP,
				 ".debug_%s is compressed with neither zlib nor zstd; %s", name,
				 DECOMPRESS);
	if (is_compressed(stored) && stored.inflated_bytes > MAX_INFLATED_BYTES)
		return error_set(err, -EFBIG, ".debug_%s of build %s inflates to over %s; %s", name,
				 elf_file_build_id(elf) ?: "(no id)",
				 units_size(MAX_INFLATED_BYTES).text, DECOMPRESS);

	int rc = is_compressed(stored) ? inflate_section(stored, out) : -EINVAL;
	if (rc == -ENOMEM)
		return error_set(err, rc, "the system has no memory to inflate .debug_%s; %s", name,
				 DECOMPRESS);
	if (rc < 0)
		return error_set(err, rc, ".debug_%s is damaged; install or build the file again",
				 name);
	return 0;
}

void debug_section_close(struct debug_section *section)
{
	if (section->is_inflated)
		munmap((void *)section->bytes.data, section->bytes.size + 1);
	*section = (struct debug_section){ 0 };
}
