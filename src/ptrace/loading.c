#include "ptrace/loading.h"

#include <elf.h>
#include <sys/mman.h>

#include "machine/system_call.h"
#include "memory/mem_file.h"
#include "memory/spans.h"
#include "proc/auxv.h"
#include "proc/files.h"
#include "proc/maps_parser.h"

#define MOST_DYNAMIC_ENTRIES 256
/* More than any LD_AUDIT module needs. It bounds the wait for a loader that protects nothing. */
#define MOST_FOREIGN_CALLS 20000

struct loading {
	uint32_t pid;
	GArray *first_maps;	/* struct map_entry: the kernel's */
	uint64_t inode;		/* of the loader */
	unsigned foreign_calls; /* that may yet come from other code */
};

/* What an ELF file in memory says of itself. */
struct elf_facts {
	bool is_library;
	bool has_relro;
};

/* A position-independent program has the same ELF type as a library. */
static bool is_marked_as_program(int memory, uint64_t dynamic)
{
	Elf64_Dyn entry;

	for (size_t i = 0; i < MOST_DYNAMIC_ENTRIES; i++) {
		if (!memory_read(memory, dynamic + i * sizeof(entry), &entry, sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			return false;
		if (entry.d_tag == DT_DEBUG ||
		    (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE))
			return true;
	}
	return false;
}

static struct elf_facts read_elf_facts(uint32_t pid, uint64_t base)
{
	AUTO(close) int memory = proc_open(pid, "mem", O_RDONLY);
	struct elf_facts facts = { 0 };
	Elf64_Ehdr file;
	Elf64_Phdr segment;

	if (!memory_read(memory, base, &file, sizeof(file)) ||
	    file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_type != ET_DYN)
		return facts;
	for (uint64_t i = 0, at = base + file.e_phoff; i < file.e_phnum; i++) {
		if (!memory_read(memory, at + i * sizeof(segment), &segment, sizeof(segment)))
			break;
		facts.has_relro |= segment.p_type == PT_GNU_RELRO;
		if (segment.p_type == PT_DYNAMIC)
			facts.is_library = !is_marked_as_program(memory, base + segment.p_vaddr);
	}
	return facts;
}

static const struct map_entry *file_mapping_at(const GArray *maps, uint64_t address)
{
	const struct map_entry *entry = spans_find(maps, address);
	return entry && entry->inode ? entry : NULL;
}

struct loading *loading_begin(uint32_t pid)
{
	g_autofree char *text = proc_read(pid, "maps");
	g_autoptr(GArray) maps = maps_parse(text);
	uint64_t base = auxv_find(pid, AT_BASE);
	const struct map_entry *start = file_mapping_at(maps, base ?: auxv_find(pid, AT_ENTRY));
	if (!start)
		return NULL;

	const struct map_entry *header = start;
	while (header->file_offset && header > (const struct map_entry *)maps->data)
		header--;
	/* With no interpreter, the program may itself be a loader, run as a command. */
	struct elf_facts facts = read_elf_facts(pid, header->start);
	if (!base && !facts.is_library)
		return NULL;

	return NEW(struct loading, pid, MOVE(maps), start->inode,
		   facts.has_relro ? MOST_FOREIGN_CALLS : 0);
}

void loading_free(struct loading *loading)
{
	if (loading)
		g_array_unref(loading->first_maps);
	g_free(loading);
}

bool loading_is_done(struct loading *loading)
{
	struct __ptrace_syscall_info call;
	if (ptrace(PTRACE_GET_SYSCALL_INFO, loading->pid, sizeof(call), &call) < 0 ||
	    call.op != PTRACE_SYSCALL_INFO_ENTRY)
		return false;
	if (call.arch != NATIVE_AUDIT_ARCH)
		return true;

	const struct map_entry *caller =
		file_mapping_at(loading->first_maps, call.instruction_pointer);
	if (!caller || caller->inode != loading->inode)
		return loading->foreign_calls-- == 0;
	return call.entry.nr == SYS_mprotect && call.entry.args[2] == PROT_READ &&
	       file_mapping_at(loading->first_maps, call.entry.args[0]);
}
