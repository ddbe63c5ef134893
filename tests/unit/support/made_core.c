#include "support/made_core.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/procfs.h>

#include "base/collections.h"
#include "base/page.h"
#include "machine/abi.h"
#include "machine/thread.h"

#define APPEND(array, value) g_byte_array_append(array, (const void *)&(value), sizeof(value))
#define RANDOM_OFFSET 256 /* in the stack's page; the strings follow */

struct layout {
	struct made_core options;
	GArray *segments; /* Elf64_Phdr, with offsets into `memory` */
	GByteArray *memory;
};

static uint64_t address_of(uint64_t page)
{
	return page * page_bytes();
}

static void pad(GByteArray *bytes, size_t multiple)
{
	while (bytes->len % multiple)
		APPEND(bytes, (uint8_t){ 0 });
}

static void add_note(GByteArray *notes, const char *name, uint32_t type, const void *contents,
		     size_t size)
{
	Elf64_Nhdr header = { strlen(name) + 1, size, type };

	APPEND(notes, header);
	g_byte_array_append(notes, (const void *)name, header.n_namesz);
	pad(notes, 4);
	g_byte_array_append(notes, contents, size);
	pad(notes, 4);
}

static Elf64_Ehdr elf_header(uint16_t type, size_t segments)
{
	return (Elf64_Ehdr){ .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					  ELFDATA2LSB, EV_CURRENT },
			     .e_type = type,
			     .e_machine = ELF_MACHINE,
			     .e_phoff = sizeof(Elf64_Ehdr),
			     .e_phentsize = sizeof(Elf64_Phdr),
			     .e_phnum = MIN(segments, PN_XNUM),
			     .e_shentsize = sizeof(Elf64_Shdr) };
}

GByteArray *made_program_page(uint8_t build)
{
	GByteArray *page = g_byte_array_new();
	uint8_t id[8] = { build };
	Elf64_Phdr segments[] = {
		{ PT_LOAD, PF_R, .p_memsz = 1 },
		{ PT_LOAD, PF_R | PF_X, .p_vaddr = address_of(1), .p_memsz = 1 },
		{ PT_LOAD, PF_R | PF_W, .p_vaddr = address_of(2), .p_memsz = 1 },
		{ PT_NOTE, .p_offset = sizeof(Elf64_Ehdr) + 4 * sizeof(Elf64_Phdr),
		  .p_filesz = 24 },
	};
	Elf64_Ehdr header = elf_header(ET_DYN, G_N_ELEMENTS(segments));

	APPEND(page, header);
	APPEND(page, segments);
	add_note(page, ELF_NOTE_GNU, NT_GNU_BUILD_ID, id, sizeof(id));
	pad(page, page_bytes());
	return page;
}

/* Returns its bytes, which are zeros and valid until the next is added; NULL if it is not dumped.
 */
static void *add_segment(struct layout *layout, uint64_t page, size_t pages, uint32_t flags,
			 bool is_dumped)
{
	Elf64_Phdr segment = { PT_LOAD,
			       flags,
			       layout->memory->len,
			       address_of(page),
			       .p_filesz = is_dumped ? address_of(pages) : 0,
			       .p_memsz = address_of(pages),
			       .p_align = layout->options.is_gcore ? 1 : page_bytes() };

	if (is_dumped || !layout->options.is_gcore)
		g_array_append_val(layout->segments, segment);
	if (!is_dumped)
		return NULL;
	g_byte_array_set_size(layout->memory, segment.p_offset + segment.p_filesz);
	return memset(layout->memory->data + segment.p_offset, 0, segment.p_filesz);
}

static GByteArray *auxv_new(void)
{
	const uint64_t auxv[] = { AT_SYSINFO_EHDR, address_of(VDSO_PAGE),
				  AT_ENTRY,	   address_of(PROGRAM_PAGE + 1),
				  AT_RANDOM,	   address_of(STACK_PAGE) + RANDOM_OFFSET,
				  AT_NULL,	   0 };
	return APPEND(g_byte_array_new(), auxv);
}

static void fill_stack(uint8_t *stack)
{
	static const char strings[] = "svc\0--name\0a b\0HOME=/";
	const uint64_t text = address_of(STACK_PAGE) + RANDOM_OFFSET + 16;
	const uint64_t vectors[] = { 3, text, text + 4, text + 11, 0, text + 15, 0 };
	g_autoptr(GByteArray) auxv = auxv_new();

	memcpy(stack, vectors, sizeof(vectors));
	memcpy(stack + sizeof(vectors), auxv->data, auxv->len);
	memcpy(stack + RANDOM_OFFSET + 16, strings, sizeof(strings));
}

static void add_memory(struct layout *layout)
{
	g_autoptr(GByteArray) program = made_program_page(1);
	const bool is_gcore = layout->options.is_gcore,
		   has_own = !layout->options.without_anonymous;
	const uint32_t data = PF_R | PF_W;

	memcpy(add_segment(layout, PROGRAM_PAGE, 1, PF_R, true), program->data, program->len);
	add_segment(layout, PROGRAM_PAGE + 1, 1, PF_R | PF_X, false);
	memset(add_segment(layout, PROGRAM_PAGE + 2, 1, data, true), 1, 8);

	uint64_t *words = add_segment(layout, BREAK_PAGE, 4, data, has_own);
	for (size_t i = 0; words && i < address_of(4) / 8; i++)
		words[i] = i * 8 / page_bytes() == 1 ? 0 : address_of(BREAK_PAGE) + i * 8;
	memset(add_segment(layout, SHARED_PAGE, 1, data, true), 1, 8);
	add_segment(layout, OMITTED_PAGE, 2, data, false);
	add_segment(layout, GUARD_PAGE, 1, is_gcore ? PF_R : 0, is_gcore);
	add_segment(layout, UNTOUCHED_PAGE, 1, data, is_gcore);
	memset(add_segment(layout, VDSO_PAGE, 1, PF_R | PF_X, true), 1, 8);

	uint8_t *stack = add_segment(layout, STACK_PAGE, 1, data, has_own);
	if (stack)
		fill_stack(stack);
	for (unsigned i = 0; i < layout->options.extra_segments; i++)
		add_segment(layout, EXTRA_PAGE + 2 * i, 1, 0, false);
}

static void add_files(GByteArray *notes, bool is_gcore)
{
	static const char paths[] = MADE_CORE_PROGRAM "\0" MADE_CORE_PROGRAM "\0" MADE_CORE_PROGRAM
						      "\0/dev/zero (deleted)\0/dev/shm/queue";
	static const uint64_t pages[][3] = { { PROGRAM_PAGE, 1, 0 },
					     { PROGRAM_PAGE + 1, 1, 1 },
					     { PROGRAM_PAGE + 2, 1, 2 },
					     { SHARED_PAGE, 1, 0 },
					     { OMITTED_PAGE, 2, 0 } };
	const uint64_t head[] = { G_N_ELEMENTS(pages), is_gcore ? 1 : page_bytes() };
	g_autoptr(GByteArray) files = APPEND(g_byte_array_new(), head);

	for (size_t i = 0; i < G_N_ELEMENTS(pages); i++) {
		const uint64_t entry[] = { address_of(pages[i][0]),
					   address_of(pages[i][0] + pages[i][1]),
					   address_of(pages[i][2]) / head[1] };
		APPEND(files, entry);
	}
	APPEND(files, paths);
	add_note(notes, "CORE", NT_FILE, files->data, files->len);
}

static GByteArray *notes_new(bool is_gcore)
{
	struct elf_prpsinfo info = {
		.pr_pid = 42, .pr_ppid = 7, .pr_fname = "svc", .pr_psargs = "svc --name a "
	};
	g_autoptr(GByteArray) auxv = auxv_new();
	GByteArray *notes = g_byte_array_new();

	add_note(notes, "CORE", NT_PRPSINFO, &info, sizeof(info));
	for (int tid = 43; tid >= 42; tid--) {
		struct elf_prstatus status = { .pr_cursig = SIGSEGV, .pr_pid = tid };
		struct user_regs_struct registers = { 0 };
		const uint64_t vectors[] = { tid, tid };

		registers_jump(&registers, address_of(PROGRAM_PAGE + 1) + tid);
		memcpy(status.pr_reg, &registers, sizeof(registers));
		add_note(notes, "CORE", NT_PRSTATUS, &status, sizeof(status));
		add_note(notes, "CORE", NT_PRFPREG, vectors, sizeof(vectors[0]));
		add_note(notes, "LINUX", ALL_VECTOR_REGISTERS, vectors, sizeof(vectors));
	}
	add_note(notes, "CORE", NT_AUXV, auxv->data, auxv->len);
	add_files(notes, is_gcore);
	return notes;
}

GByteArray *made_core(struct made_core options)
{
	g_autoptr(GArray) segments = ARRAY_OF(Elf64_Phdr);
	g_autoptr(GByteArray) memory = g_byte_array_new();
	g_autoptr(GByteArray) notes = notes_new(options.is_gcore);
	GByteArray *core = g_byte_array_new();

	add_memory(&(struct layout){ options, segments, memory });

	/* The kernel puts the notes first and the memory on page boundaries; gcore puts them last.
	 */
	size_t count = segments->len + 1,
	       table_end = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Phdr);
	size_t memory_offset =
		options.is_gcore ? table_end : roundup(table_end + notes->len, page_bytes());
	size_t memory_end = memory_offset + memory->len;
	Elf64_Phdr note = { PT_NOTE, .p_offset = options.is_gcore ? memory_end : table_end,
			    .p_filesz = notes->len };
	Elf64_Ehdr header = elf_header(ET_CORE, count);
	Elf64_Shdr section = { .sh_info = count };

	if (count >= PN_XNUM)
		header.e_shoff = memory_end + (options.is_gcore ? notes->len : 0);
	APPEND(core, header);
	APPEND(core, note);
	FOR_EACH(Elf64_Phdr, segment, segments) {
		segment->p_offset += memory_offset;
		APPEND(core, *segment);
	}
	if (!options.is_gcore)
		pad(g_byte_array_append(core, notes->data, notes->len), page_bytes());
	g_byte_array_append(core, memory->data, memory->len);
	if (options.is_gcore)
		g_byte_array_append(core, notes->data, notes->len);
	if (header.e_shoff)
		APPEND(core, section);
	return core;
}
