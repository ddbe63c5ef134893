#include "allocators/code.h"

#include <glib.h>
#include <stdlib.h>

#include "machine/abi.h"
#include "symbols/frame_table.h"

#define MAX_RELOCATIONS (8U << 20)
#define MAX_FATAL_BYTES 128 /* a longer function is taken to return */

static const char *const copying_functions[] = { "memset", "memcpy", "memmove", "strcpy", NULL };
static const char *const fatal_functions[] = {
	"abort",
	"exit",
	"_exit",
	"__assert_fail",
	"__stack_chk_fail",
	"__cxa_throw",
	"__cxa_rethrow",
	"longjmp",
	"siglongjmp",
	"__longjmp_chk",
	"_Unwind_Resume",
	"_ZSt17__throw_bad_allocv",
	NULL,
};

struct got_slot {
	uint64_t address; /* first, so that slots sort as addresses do */
	struct destination destination;
};

struct module_code {
	const struct elf_file *elf;
	GArray *starts;		    /* of functions with symbols, sorted */
	GArray *copies;		    /* those of memset and the like, sorted */
	GArray *slots;		    /* sorted */
	struct frame_header frames; /* which also knows the functions of a stripped file */
};

static const void *find_address(GArray *sorted, uint64_t address)
{
	if (sorted->len == 0)
		return NULL;
	return bsearch(&address, sorted->data, sorted->len, g_array_get_element_size(sorted),
		       compare_leading_u64);
}

static void read_starts(struct module_code *code, const struct elf_file *symbols)
{
	struct elf_function function;
	for (size_t cursor = 0; elf_file_next_function(symbols, &cursor, &function);) {
		g_array_append_val(code->starts, function.address);
		if (g_strv_contains(copying_functions, function.name))
			g_array_append_val(code->copies, function.address);
	}
}

static struct bytes relocations_in(const struct module_code *code, const char *section)
{
	struct bytes all = elf_file_named_bytes(code->elf, section);
	return bytes_slice(all, 0, MIN(all.size, MAX_RELOCATIONS * sizeof(Elf64_Rela)));
}

static void read_slots(struct module_code *code, const char *section)
{
	struct bytes relocations = relocations_in(code, section);
	struct bytes symbols = elf_file_named_bytes(code->elf, ".dynsym");
	struct bytes names = elf_file_named_bytes(code->elf, ".dynstr");
	Elf64_Rela relocation;
	Elf64_Sym symbol;

	for (size_t at = 0; bytes_copy(relocations, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation)) {
		uint32_t type = ELF64_R_TYPE(relocation.r_info);
		if (type == RELOCATION_IFUNC && find_address(code->copies, relocation.r_addend)) {
			struct got_slot slot = { relocation.r_offset, { .import = "memset" } };
			g_array_append_val(code->slots, slot);
		}

		if ((type != RELOCATION_JUMP_SLOT && type != RELOCATION_GLOBAL_DATA) ||
		    !bytes_copy(symbols, ELF64_R_SYM(relocation.r_info) * sizeof(symbol), &symbol,
				sizeof(symbol)))
			continue;

		struct got_slot slot = { .address = relocation.r_offset };
		if (symbol.st_shndx == SHN_UNDEF)
			slot.destination.import =
				(const char *)bytes_from(names, symbol.st_name).data;
		else if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
			slot.destination.address = symbol.st_value;
		g_array_append_val(code->slots, slot);
	}
}

struct module_code *code_new(const struct elf_file *elf, const struct elf_file *debug)
{
	struct module_code *code = NEW(struct module_code, elf, .frames = frame_header_of(elf));

	code->starts = ARRAY_OF(uint64_t);
	code->copies = ARRAY_OF(uint64_t);
	read_starts(code, elf);
	if (debug)
		read_starts(code, debug);
	g_array_sort(code->starts, compare_leading_u64);
	g_array_sort(code->copies, compare_leading_u64);

	code->slots = ARRAY_OF(struct got_slot);
	read_slots(code, ".rela.plt");
	read_slots(code, ".rela.dyn");
	g_array_sort(code->slots, compare_leading_u64);
	return code;
}

void code_free(struct module_code *code)
{
	g_array_unref(code->starts);
	g_array_unref(code->copies);
	g_array_unref(code->slots);
	g_free(code);
}

/* Probes go by their place in the file, so of bytes that are loaded twice only one copy is code. */
static bool is_first_copy(const struct elf_file *elf, uint64_t address)
{
	uint64_t file_offset, first;
	return elf_file_offset_of(elf, address, &file_offset) &&
	       elf_file_address_of(elf, file_offset, &first) && first == address;
}

struct instruction code_decode(const struct module_code *code, uint64_t address)
{
	struct bytes bytes = elf_file_bytes_at(code->elf, address);
	return instruction_decode(is_first_copy(code->elf, address) ? bytes : (struct bytes){ 0 },
				  address);
}

bool code_starts_function(const struct module_code *code, uint64_t address)
{
	return find_address(code->starts, address) ||
	       (address && frame_header_around(&code->frames, address).start == address);
}

struct span code_between_starts(const struct module_code *code, uint64_t address)
{
	struct span around = frame_header_around(&code->frames, address);

	for (size_t low = 0, high = code->starts->len; low < high;) {
		size_t middle = low + (high - low) / 2;
		uint64_t start = g_array_index(code->starts, uint64_t, middle);
		if (start <= address) {
			around.start = MAX(around.start, start);
			low = middle + 1;
		} else {
			around.end = MIN(around.end, start);
			high = middle;
		}
	}
	return around;
}

struct span code_function_at(const struct module_code *code, uint64_t address)
{
	struct span around = code_between_starts(code, address);
	return around.start && around.end != UINT64_MAX ? around : (struct span){ 0 };
}

struct bytes code_data(const struct module_code *code, uint64_t address)
{
	return elf_file_bytes_at(code->elf, address);
}

static struct destination slot_destination(const struct module_code *code, uint64_t address)
{
	const struct got_slot *slot = find_address(code->slots, address);
	return slot ? slot->destination : (struct destination){ 0 };
}

struct destination code_destination(const struct module_code *code, const struct instruction *insn)
{
	if (!insn->target)
		return slot_destination(code, insn->target_slot);

	/* A function with a name is no stub, even if it looks like one. */
	if (!find_address(code->starts, insn->target)) {
		struct instruction stub = code_decode(code, insn->target);
		if (stub.is_padding)
			stub = code_decode(code, insn->target + stub.length);
		if (stub.flow == FLOW_JUMP && stub.target_slot)
			return slot_destination(code, stub.target_slot);
	}
	return (struct destination){ .address = insn->target };
}

bool code_leads_to_copy(const struct module_code *code, const struct instruction *insn)
{
	struct destination to = code_destination(code, insn);
	return to.import ? g_strv_contains(copying_functions, to.import)
			 : to.address && find_address(code->copies, to.address);
}

bool code_may_return(const struct module_code *code, const struct instruction *call)
{
	struct destination to = code_destination(code, call);
	if (to.import)
		return !g_strv_contains(fatal_functions, to.import);

	struct span function = code_function_at(code, to.address);
	uint64_t size = function.end - function.start;
	bool ends_in_call = false;
	if (function.start != to.address || size > MAX_FATAL_BYTES)
		return true;

	for (uint64_t at = function.start; at < function.end;) {
		struct instruction insn = code_decode(code, at);
		bool jumps = insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH;
		if (insn.flow == FLOW_RETURN || insn.flow == FLOW_UNKNOWN ||
		    (jumps && insn.target - function.start >= size))
			return true;
		if (!insn.is_padding)
			ends_in_call = insn.flow == FLOW_CALL;
		at += insn.length;
	}
	return !ends_in_call;
}

uint64_t code_first_value(const struct module_code *code, uint64_t variable)
{
	struct bytes relocations = relocations_in(code, ".rela.dyn");
	Elf64_Rela relocation;
	uint64_t value = 0;

	bytes_copy(code_data(code, variable), 0, &value, sizeof(value));
	for (size_t at = 0; !value && bytes_copy(relocations, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation)) {
		if (relocation.r_offset != variable)
			continue;
		if (ELF64_R_TYPE(relocation.r_info) == RELOCATION_RELATIVE)
			value = relocation.r_addend;
		break;
	}
	return value ?: slot_destination(code, variable).address;
}
