/* libelf checks headers once and then trusts them where they lie, which is unsafe in a file that
 * its owner can rewrite at any time. So every header is copied out before it is checked. */
#include "symbols/elf_file.h"

#include <glib.h>

#include "machine/abi.h"
#include "symbols/elf_notes.h"

#define MAX_SYMBOLS (16U << 20)
#define MAX_NOTE_BYTES 4096
#define MAX_SEGMENTS 256

static bool read_header(struct bytes contents, Elf64_Ehdr *header)
{
	return bytes_copy(contents, 0, header, sizeof(*header)) &&
	       memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
	       header->e_machine == ELF_MACHINE && header->e_phnum <= MAX_SEGMENTS;
}

/* Empty unless all of it lies within the file. */
static GArray *copy_table(struct bytes contents, uint64_t offset, size_t entry_bytes, size_t count)
{
	struct bytes table = bytes_slice(contents, offset, count * entry_bytes);
	return g_array_append_vals(g_array_new(FALSE, FALSE, entry_bytes), table.data,
				   table.size / entry_bytes);
}

static struct bytes numbered_section(const struct elf_file *elf, size_t index)
{
	const Elf64_Shdr *all = (const Elf64_Shdr *)elf->sections->data;
	return elf_file_section_bytes(elf, index < elf->sections->len ? &all[index] : NULL);
}

static struct symbol_section find_symbols(const struct elf_file *elf, uint32_t type)
{
	FOR_EACH(const Elf64_Shdr, section, elf->sections) {
		if (section->sh_type != type)
			continue;
		struct bytes symbols = elf_file_section_bytes(elf, section);
		return (struct symbol_section){
			.symbols = symbols,
			.strings = numbered_section(elf, section->sh_link),
			.count = MIN(symbols.size / sizeof(Elf64_Sym), MAX_SYMBOLS),
		};
	}
	return (struct symbol_section){ 0 };
}

static char *build_id_in(struct bytes notes)
{
	notes.size = MIN(notes.size, MAX_NOTE_BYTES);
	return elf_build_id_text(elf_notes_build_id(notes));
}

/* Sections come first because a debug file's segments need not describe its contents. */
static char *find_build_id(const struct elf_file *elf)
{
	char *id = NULL;

	FOR_EACH(const Elf64_Shdr, section, elf->sections) {
		if (!id && section->sh_type == SHT_NOTE)
			id = build_id_in(elf_file_section_bytes(elf, section));
	}
	FOR_EACH(const Elf64_Phdr, segment, elf->segments) {
		if (!id && segment->p_type == PT_NOTE)
			id = build_id_in(
				bytes_slice(elf->contents, segment->p_offset, segment->p_filesz));
	}
	return id;
}

char *elf_build_id_text(struct bytes id)
{
	if (id.size < 2 || id.size > 64)
		return NULL;

	GString *text = g_string_new(NULL);
	for (size_t i = 0; i < id.size; i++)
		g_string_append_printf(text, "%02x", id.data[i]);
	return g_string_free(text, FALSE);
}

struct elf_file *elf_file_open(const struct module_file *file)
{
	struct bytes contents = file_view_open(file->fd);
	Elf64_Ehdr header;
	if (!read_header(contents, &header)) {
		file_view_close(contents);
		return NULL;
	}

	struct elf_file *elf = NEW(struct elf_file, *file, contents, .entry = header.e_entry);
	elf->module.fd = -1;
	elf->segments = copy_table(contents, header.e_phoff, sizeof(Elf64_Phdr), header.e_phnum);
	elf->sections = copy_table(contents, header.e_shoff, sizeof(Elf64_Shdr), header.e_shnum);
	elf->section_names = numbered_section(elf, header.e_shstrndx);
	elf->dynsym = find_symbols(elf, SHT_DYNSYM);
	elf->symtab = find_symbols(elf, SHT_SYMTAB);
	elf->build_id = find_build_id(elf);
	return elf;
}

struct elf_file *elf_file_open_fd(int fd)
{
	return elf_file_open(&(struct module_file){ .fd = fd, .root_fd = -1, .path = "a file" });
}

void elf_file_close(struct elf_file *elf)
{
	if (!elf)
		return;
	file_view_close(elf->contents);
	claim_release(&elf->claim);
	g_array_unref(elf->segments);
	g_array_unref(elf->sections);
	g_free(elf->build_id);
	g_free(elf);
}

const char *elf_file_build_id(const struct elf_file *elf)
{
	return elf ? elf->build_id : NULL;
}

bool elf_file_address_of(const struct elf_file *elf, uint64_t file_offset, uint64_t *address)
{
	FOR_EACH(const Elf64_Phdr, segment, elf->segments) {
		uint64_t within = file_offset - segment->p_offset;
		if (segment->p_type == PT_LOAD && within < segment->p_filesz) {
			*address = segment->p_vaddr + within;
			return true;
		}
	}
	return false;
}

static const Elf64_Phdr *segment_at(const struct elf_file *elf, uint64_t address)
{
	FOR_EACH(const Elf64_Phdr, segment, elf->segments) {
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool elf_file_offset_of(const struct elf_file *elf, uint64_t address, uint64_t *file_offset)
{
	const Elf64_Phdr *segment = segment_at(elf, address);
	if (segment)
		*file_offset = segment->p_offset + (address - segment->p_vaddr);
	return segment != NULL;
}

struct bytes elf_file_bytes_at(const struct elf_file *elf, uint64_t address)
{
	const Elf64_Phdr *segment = segment_at(elf, address);
	if (!segment)
		return (struct bytes){ 0 };
	return bytes_from(bytes_slice(elf->contents, segment->p_offset, segment->p_filesz),
			  address - segment->p_vaddr);
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *elf, uint32_t type)
{
	FOR_EACH(const Elf64_Phdr, segment, elf->segments) {
		if (segment->p_type == type)
			return segment;
	}
	return NULL;
}

const Elf64_Shdr *elf_file_section(const struct elf_file *elf, const char *name)
{
	FOR_EACH(const Elf64_Shdr, section, elf->sections) {
		struct bytes text = bytes_from(elf->section_names, section->sh_name);
		if (text.data && strcmp((const char *)text.data, name) == 0)
			return section;
	}
	return NULL;
}

struct bytes elf_file_section_bytes(const struct elf_file *elf, const Elf64_Shdr *section)
{
	if (!section || section->sh_type == SHT_NOBITS)
		return (struct bytes){ 0 };
	return bytes_slice(elf->contents, section->sh_offset, section->sh_size);
}

struct bytes elf_file_named_bytes(const struct elf_file *elf, const char *section_name)
{
	return elf_file_section_bytes(elf, elf_file_section(elf, section_name));
}

static bool next_symbol(const struct elf_file *elf, unsigned types, size_t *cursor,
			struct elf_function *out)
{
	while (*cursor < elf->dynsym.count + elf->symtab.count) {
		size_t index = (*cursor)++;
		bool dynamic = index < elf->dynsym.count;
		const struct symbol_section *table = dynamic ? &elf->dynsym : &elf->symtab;
		if (!dynamic)
			index -= elf->dynsym.count;

		Elf64_Sym symbol;
		memcpy(&symbol, table->symbols.data + index * sizeof(symbol), sizeof(symbol));
		uint8_t type = ELF64_ST_TYPE(symbol.st_info);
		if (!(types & 1U << type) || symbol.st_shndx == SHN_UNDEF || symbol.st_name == 0 ||
		    symbol.st_name >= table->strings.size)
			continue;

		*out = (struct elf_function){
			.name = (const char *)table->strings.data + symbol.st_name,
			.address = symbol.st_value,
			.size = symbol.st_size,
			.binding = ELF64_ST_BIND(symbol.st_info),
			.type = type,
			.dynamic = dynamic,
		};
		return true;
	}
	return false;
}

bool elf_file_next_function(const struct elf_file *elf, size_t *cursor, struct elf_function *out)
{
	return next_symbol(elf, 1U << STT_FUNC | 1U << STT_GNU_IFUNC, cursor, out);
}

bool elf_file_next_variable(const struct elf_file *elf, size_t *cursor, struct elf_function *out)
{
	return next_symbol(elf, 1U << STT_OBJECT, cursor, out);
}

bool elf_file_loads(const struct elf_file *elf, uint64_t address)
{
	FOR_EACH(const Elf64_Phdr, segment, elf->segments) {
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}
