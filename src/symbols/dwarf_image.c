#include "symbols/dwarf_image.h"

#include <fcntl.h>
#include <gelf.h>
#include <glib.h>

#include "symbols/debug_section.h"

static const char *const needed[] = {
	"info", "abbrev", "line", "line_str", "str", "str_offsets", "addr", "ranges", "rnglists",
};

/* An ELF file under construction, never written, whose sections point at the real contents. */
struct dwarf_image {
	int fd; /* libelf insists on one */
	Elf *elf;
	GString *section_names;
	void *inflated[G_N_ELEMENTS(needed)];
	Dwarf *dwarf;
};

static Elf_Scn *add_section(Elf *elf, uint32_t type, size_t name_offset, struct bytes contents)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);
	Elf64_Shdr *header = elf64_getshdr(section);
	if (!data || !header)
		return NULL;

	data->d_buf = (void *)contents.data;
	data->d_size = contents.size;
	header->sh_type = type;
	header->sh_name = name_offset;
	header->sh_size = contents.size;
	return section;
}

static void add_debug_section(struct dwarf_image *image, const char *name, struct bytes contents)
{
	add_section(image->elf, SHT_PROGBITS, image->section_names->len, contents);
	g_string_append_printf(image->section_names, ".debug_%s", name);
	g_string_append_c(image->section_names, '\0');
}

static bool build_elf(struct dwarf_image *image, const struct elf_file *source)
{
	Elf64_Ehdr *header = elf64_newehdr(image->elf);
	if (!header)
		return false;
	header->e_ident[EI_CLASS] = ELFCLASS64;
	header->e_ident[EI_DATA] = ELFDATA2LSB;
	header->e_machine = EM_X86_64;

	for (size_t i = 0; i < G_N_ELEMENTS(needed); i++) {
		struct debug_section section = debug_section_read(source, needed[i]);
		image->inflated[i] = section.inflated;
		if (section.bytes.data)
			add_debug_section(image, needed[i], section.bytes);
	}
	/* A dwz file may hold only strings, which libdw refuses unless it also sees frames. */
	add_debug_section(image, "frame", (struct bytes){ (const uint8_t *)"", 1 });

	struct bytes names = { (uint8_t *)image->section_names->str, image->section_names->len };
	header->e_shstrndx = elf_ndxscn(add_section(image->elf, SHT_STRTAB, names.size - 1, names));
	return true;
}

struct dwarf_image *dwarf_image_open(const struct elf_file *elf)
{
	struct dwarf_image *image = g_new0(struct dwarf_image, 1);

	elf_version(EV_CURRENT);
	image->fd = open("/", O_PATH | O_CLOEXEC);
	image->elf = elf_begin(image->fd, ELF_C_WRITE, NULL);
	image->section_names = g_string_new(NULL);
	if (build_elf(image, elf))
		image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
	if (!image->dwarf)
		g_clear_pointer(&image, dwarf_image_close);
	return image;
}

void dwarf_image_close(struct dwarf_image *image)
{
	if (!image)
		return;
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	auto_close(&image->fd);
	for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
		g_free(image->inflated[i]);
	g_string_free(image->section_names, TRUE);
	g_free(image);
}

Dwarf *dwarf_image_handle(const struct dwarf_image *image)
{
	return image->dwarf;
}
