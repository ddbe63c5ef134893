#include "symbols/go_rule.h"

#include "machine/decoder.h"

/* Of the functions of the runtime's assembly that are decoded here. */
#define MAX_CODE_BYTES 1024

/* They move to the scheduler's stack for good, and the goroutine may then run elsewhere. */
static const char *const leave_the_goroutine[] = { "runtime.mcall", "runtime.morestack", NULL };

static bool decode_next(const struct go_table *table, const struct go_function *function,
			uint64_t *address, struct decoded *out)
{
	struct bytes code = elf_file_bytes_at(table->elf, *address);
	if (*address >= function->span.end || *address - function->span.start > MAX_CODE_BYTES ||
	    !decode_instruction(code.data, code.size, out))
		return false;
	*address += out->info.length;
	return true;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static bool is_memory(const ZydisDecodedOperand *operand, ZydisRegister base)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base;
}

/* asmcgocall aligns its new stack, stores the g and then the depth just below that, and calls. */
static struct hw_rule rule_in_cgo_call(const struct go_table *table,
				       const struct go_function *function, uint64_t address,
				       struct hw_rule rule)
{
	int64_t slots[2] = { 0 };
	unsigned stores = 0;
	bool is_aligned = false;
	struct decoded d;

	for (uint64_t next = function->span.start; decode_next(table, function, &next, &d);) {
		ZydisMnemonic mnemonic = d.info.mnemonic;
		if (next > address) {
			if (mnemonic != ZYDIS_MNEMONIC_CALL || !is_aligned || stores != 2 ||
			    slots[0] != slots[1] + 8 || slots[1] != (int16_t)slots[1])
				break;
			rule.kind = HW_RULE_GOROUTINE;
			rule.bp_offset = (int16_t)slots[1];
			return rule;
		}
		if (is_register(&d.operands[0], ZYDIS_REGISTER_RSP)) {
			is_aligned = mnemonic == ZYDIS_MNEMONIC_AND;
			stores = 0;
		} else if (mnemonic == ZYDIS_MNEMONIC_MOV &&
			   is_memory(&d.operands[0], ZYDIS_REGISTER_RSP)) {
			slots[stores++ % 2] = d.operands[0].mem.disp.value;
		}
	}
	return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}

/* Before Go 1.21 a function makes room for its frame first, so this is what touches a new page. */
static bool is_saving_bp(const struct go_table *table, uint64_t address)
{
	static const uint8_t store_bp[] = { 0x48, 0x89, 0x6c, 0x24 };
	struct bytes code = elf_file_bytes_at(table->elf, address);
	uint8_t first[sizeof(store_bp)];

	if (!bytes_copy(code, 0, first, sizeof(first)))
		return false;
	first[2] = first[2] == 0xac ? 0x6c : first[2]; /* the form with a long offset */
	return memcmp(first, store_bp, sizeof(first)) == 0;
}

struct hw_rule go_rule_at(const struct go_table *table, const struct go_function *function,
			  uint64_t address)
{
	int32_t frame_bytes = go_frame_bytes(table, function, address);
	if (function->is_outermost || g_strv_contains(leave_the_goroutine, function->name))
		return (struct hw_rule){ .kind = HW_RULE_OUTERMOST };
	if (frame_bytes < 0 || frame_bytes > INT32_MAX - 8)
		return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };

	struct hw_rule rule = { HW_RULE_SP, .bx_words = HW_BX_LOST, .cfa_offset = frame_bytes + 8 };
	if (frame_bytes && !is_saving_bp(table, address)) {
		rule.saved_bp = HW_BP_AT_CFA;
		rule.bp_offset = -16;
	}
	if (!function->writes_sp)
		return rule;
	if (strcmp(function->name, "runtime.asmcgocall") == 0)
		return rule_in_cgo_call(table, function, address, rule);

	/* The others keep bp in the frame that they began with, which is how a callback leads back
	 * to C. Before Go 1.21 systemstack has no frame, so its caller is passed over. */
	if (frame_bytes || strcmp(function->name, "runtime.systemstack") == 0)
		return (struct hw_rule){ HW_RULE_BP, HW_BP_AT_CFA, HW_BX_LOST, -16, 16 };
	return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}

/* Where an instruction that ends at `end` has its constant, or loads it from. */
static uint64_t place_of_constant(const struct decoded *d, uint64_t end)
{
	const ZydisDecodedOperand *source = &d->operands[1];
	if (is_memory(source, ZYDIS_REGISTER_RIP))
		return end + source->mem.disp.value;
	return source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ||
			       is_memory(source, ZYDIS_REGISTER_NONE)
		       ? end - 4
		       : 0;
}

/* systemstack loads the g and its m, and compares the g with two of the m's: the one for signals,
 * and then the goroutine. */
static struct hw_go read_system_stack(const struct go_table *table,
				      const struct go_function *function)
{
	struct hw_go found = { 0 };
	uint64_t constant = 0;
	bool loads_thread = false;
	unsigned comparisons = 0;
	struct decoded d;

	for (uint64_t next = function->span.start; decode_next(table, function, &next, &d);) {
		const ZydisDecodedOperand *source = &d.operands[1];
		bool loads = source->type == ZYDIS_OPERAND_TYPE_MEMORY;

		if (d.info.mnemonic == ZYDIS_MNEMONIC_MOV) {
			constant = place_of_constant(&d, next) ?: constant;
			if (loads && source->mem.segment == ZYDIS_REGISTER_FS)
				found.distance_at = constant;
			loads_thread |= loads && source->mem.disp.value == HW_GO_THREAD;
		} else if (d.info.mnemonic == ZYDIS_MNEMONIC_CMP && loads && loads_thread &&
			   ++comparisons == 2 && found.distance_at) {
			found.goroutine_offset = source->mem.disp.value;
			return found;
		}
	}
	return (struct hw_go){ 0 };
}

static bool find_system_stack(const struct go_table *table, struct go_function *out)
{
	for (uint64_t i = 0; i < table->function_count; i++) {
		if (go_table_function(table, i, out) && out->writes_sp &&
		    strcmp(out->name, "runtime.systemstack") == 0)
			return true;
	}
	return false;
}

bool go_find_threads(const struct module_file *file, struct span mapping, uint64_t file_offset,
		     struct hw_go *out)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	struct go_table table = go_table_of(elf);
	struct go_function function;
	uint64_t offset;

	if (!find_system_stack(&table, &function) ||
	    !elf_file_offset_of(elf, function.span.start, &offset) ||
	    offset - file_offset >= mapping.end - mapping.start)
		return false;

	struct hw_go found = read_system_stack(&table, &function);
	if (!found.distance_at)
		return false;
	found.distance_at += mapping.start + (offset - file_offset) - function.span.start;
	*out = found;
	return true;
}
