#include "symbols/dwarf_sections.h"

#include <errno.h>
#include <glib.h>

#include "machine/abi.h"
#include "symbols/debug_section.h"

static const char *const needed[] = {
	"info", "addr", "abbrev", "line_str", "str", "str_offsets", "line", "ranges", "rnglists",
};
#define NEEDED G_N_ELEMENTS(needed)

/* Places in `needed`. */
enum {
	INFO_SECTION,
	ADDRESS_SECTION,
	ABBREVIATION_SECTION,
	STRING_SECTION = 4,
	STRING_OFFSET_SECTION,
	LINE_SECTION, /* from here on, they are only for code */
	RANGE_SECTION,
};

/* The sections of the file in memory. */
enum {
	SECTION_NAMES = 1,
	SECTION_FRAME, /* a dwz file may hold only strings, which libdw refuses without frames */
	SECTION_FIRST_NEEDED,
	SECTIONS = SECTION_FIRST_NEEDED + NEEDED,
};

/* A whole ELF file, in which each debug section is one byte until it is pointed at its contents. */
struct elf_headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[SECTIONS];
	char names[SECTIONS * sizeof(".debug_str_offsets")];
};

struct dwarf_sections {
	struct elf_headers headers;
	Elf *elf;
	struct debug_section contents[NEEDED];
};

static Elf64_Shdr one_byte_section(uint32_t type, uint32_t name_offset)
{
	size_t offset = offsetof(struct elf_headers, names);
	return (Elf64_Shdr){ name_offset, type, .sh_offset = offset, .sh_size = 1 };
}

static void describe_section(struct elf_headers *headers, size_t index, const char *name)
{
	Elf64_Shdr *names = &headers->sections[SECTION_NAMES];
	char *text = headers->names + names->sh_size;

	headers->sections[index] = one_byte_section(SHT_PROGBITS, names->sh_size);
	g_snprintf(text, sizeof(headers->names) - names->sh_size, ".debug_%s", name);
	names->sh_size += strlen(text) + 1;
}

static void describe(struct dwarf_sections *sections)
{
	struct elf_headers *headers = &sections->headers;

	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_machine = ELF_MACHINE,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct elf_headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTIONS,
		.e_shstrndx = SECTION_NAMES,
	};
	headers->sections[SECTION_NAMES] = one_byte_section(SHT_STRTAB, 0);
	describe_section(headers, SECTION_FRAME, "frame");
	for (size_t i = 0; i < NEEDED; i++) {
		if (sections->contents[i].bytes.size)
			describe_section(headers, SECTION_FIRST_NEEDED + i, needed[i]);
	}
}

/* libdw reads a section with elf_getdata up to version 0.188, and with elf_rawdata after that. */
static bool point_at(Elf_Scn *section, struct bytes contents)
{
	Elf_Data *raw = elf_rawdata(section, NULL);
	Elf_Data *converted = elf_getdata(section, NULL);
	if (!raw || !converted)
		return false;

	raw->d_buf = converted->d_buf = (void *)contents.data;
	raw->d_size = converted->d_size = contents.size;
	return true;
}

static bool make_elf(struct dwarf_sections *sections)
{
	describe(sections);
	elf_version(EV_CURRENT);
	sections->elf = elf_memory((char *)&sections->headers, sizeof(sections->headers));

	for (size_t i = 0; sections->elf && i < NEEDED; i++) {
		struct bytes contents = sections->contents[i].bytes;
		if (contents.size &&
		    !point_at(elf_getscn(sections->elf, SECTION_FIRST_NEEDED + i), contents))
			return false;
	}
	return sections->elf != NULL;
}

static size_t needed_for(enum dwarf_use use)
{
	return use == DWARF_FOR_CODE ? NEEDED : LINE_SECTION;
}

uint64_t dwarf_sections_cost_bytes(const struct elf_file *elf, enum dwarf_use use)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < needed_for(use); i++)
		bytes += debug_section_cost_bytes(elf, needed[i]);
	return bytes;
}

int dwarf_sections_open(const struct elf_file *elf, enum dwarf_use use, struct error *err,
			struct dwarf_sections **out)
{
	struct dwarf_sections *sections = g_new0(struct dwarf_sections, 1);
	int rc = 0;

	for (size_t i = 0; i < needed_for(use) && rc == 0; i++)
		rc = debug_section_read(elf, needed[i], err, &sections->contents[i]);
	if (rc == 0 && !make_elf(sections))
		rc = error_set(err, -EINVAL,
			       "libelf refuses it (%s); try another version of elfutils",
			       elf_errmsg(-1));
	if (rc < 0)
		dwarf_sections_close(sections);
	else
		*out = sections;
	return rc;
}

struct dwarf_sections *dwarf_sections_of_unit(struct unit_sections unit)
{
	struct dwarf_sections *sections = g_new0(struct dwarf_sections, 1);

	sections->contents[INFO_SECTION].bytes = unit.entries;
	sections->contents[ADDRESS_SECTION].bytes = unit.addresses;
	sections->contents[ABBREVIATION_SECTION].bytes = unit.abbreviations;
	sections->contents[STRING_SECTION].bytes = unit.strings;
	sections->contents[STRING_OFFSET_SECTION].bytes = unit.string_offsets;
	if (!make_elf(sections))
		dwarf_sections_close(MOVE(sections));
	return sections;
}

void dwarf_sections_close(struct dwarf_sections *sections)
{
	if (!sections)
		return;
	elf_end(sections->elf);
	for (size_t i = 0; i < NEEDED; i++)
		debug_section_close(&sections->contents[i]);
	g_free(sections);
}

Dwarf *dwarf_sections_begin(const struct dwarf_sections *sections)
{
	return dwarf_begin_elf(sections->elf, DWARF_C_READ, NULL);
}

struct bytes dwarf_sections_lines(const struct dwarf_sections *sections)
{
	return sections->contents[LINE_SECTION].bytes;
}

struct bytes dwarf_sections_entries(const struct dwarf_sections *sections)
{
	return sections->contents[INFO_SECTION].bytes;
}

struct bytes dwarf_sections_addresses(const struct dwarf_sections *sections)
{
	return sections->contents[ADDRESS_SECTION].bytes;
}

struct bytes dwarf_sections_ranges(const struct dwarf_sections *sections)
{
	return sections->contents[RANGE_SECTION].bytes;
}
