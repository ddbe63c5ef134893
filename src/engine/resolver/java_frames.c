#include "engine/resolver/java_frames.h"

#include "base/log.h"
#include "base/page.h"
#include "memory/mem_file.h"
#include "runtimes/hotspot/jvm.h"
#include "symbols/elf_file.h"

#define FRAME_POINTER_FLAG "-XX:+PreserveFramePointer"
#define MOST_OPTION_BYTES (256 << 10)

struct java_frames {
	struct module *jit;
	int memory;
	struct jvm *jvm;    /* NULL if it cannot be read */
	bool loses_callers; /* it cannot be read, and its compiled code keeps no frame pointer */
};

struct loaded_library {
	const struct elf_file *elf;
	uint64_t bias;
};

bool is_jvm(const struct module *module)
{
	return g_str_has_suffix(module->file.path, "/libjvm.so");
}

static bool read_memory(void *java, uint64_t address, void *bytes, size_t length)
{
	return memory_read(((struct java_frames *)java)->memory, address, bytes, length);
}

static uint64_t find_variable(void *context, const char *name)
{
	const struct loaded_library *library = context;
	struct elf_function variable;

	for (size_t cursor = 0;
	     elf_file_next_variable(library->elf, &cursor, &variable) && variable.dynamic;) {
		if (strcmp(variable.name, name) == 0)
			return library->bias + variable.address;
	}
	return 0;
}

static bool read_layout(const struct code_range *code, struct hotspot_layout *layout)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(&code->module->file);
	/* The mapping's first page may begin before its segment does. */
	uint64_t within = page_bytes() - 1;
	uint64_t address;

	return elf && elf_file_address_of(elf, code->file_offset + within, &address) &&
	       hotspot_layout_read(layout, find_variable,
				   &(struct loaded_library){ elf, code->start + within - address });
}

static bool mentions_flag(struct process *process, const char *file)
{
	AUTO(close) int fd = process_open_file(process, file, O_RDONLY);
	g_autofree char *text = g_malloc(MOST_OPTION_BYTES);
	ssize_t size = pread(fd, text, MOST_OPTION_BYTES, 0);

	return size > 0 && memmem(text, size, FRAME_POINTER_FLAG, strlen(FRAME_POINTER_FLAG));
}

struct java_frames *java_frames_new(struct process *process, const struct code_range *library,
				    struct module *jit)
{
	struct java_frames *java =
		NEW(struct java_frames, jit, .memory = process_open_file(process, "mem", O_RDONLY));
	struct hotspot_layout layout = { read_memory, .memory = java };

	if (read_layout(library, &layout)) {
		java->jvm = jvm_new(&layout, jit->symbols, module_file_quota(&jit->file));
		return java;
	}
	java->loses_callers =
		!mentions_flag(process, "cmdline") && !mentions_flag(process, "environ");
	if (java->loses_callers && !process_has_ended(process))
		log_notice(
			"the JVM in %s cannot be read, as those of JDK %d to 22 and %d can, so "
			"stacks stop before their Java callers; start it with " FRAME_POINTER_FLAG
			", and have it write a perf map (jcmd PID Compiler.perfmap)",
			library->module->file.path, HOTSPOT_OLDEST, HOTSPOT_NEWEST);
	return java;
}

void java_frames_free(struct java_frames *java)
{
	if (!java)
		return;
	jvm_free(java->jvm);
	auto_close(&java->memory);
	g_free(java);
}

void java_frames_rule(struct java_frames *java, uint64_t pc, struct hw_rule *rule)
{
	const struct java_frame *frame = java->jvm ? jvm_frame(java->jvm, pc) : NULL;

	if (frame)
		*rule = frame->rule;
	else if (java->loses_callers)
		*rule = (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}

static void append(struct frame *frames, struct stack_event *stack, struct frame frame)
{
	if (stack->depth < HW_MAX_FRAMES)
		frames[stack->depth++] = frame;
	else
		stack->end = STACK_CUT;
}

void java_frames_name(struct java_frames *java, struct frame *frames, struct stack_event *stack)
{
	struct frame walked[HW_MAX_FRAMES];
	uint32_t depth = stack->depth;
	uint32_t module = java->jit->number;

	memcpy(walked, frames, depth * sizeof(*frames));
	stack->depth = 0;
	for (uint32_t i = 0; i < depth; i++) {
		bool is_jit = walked[i].module == module;
		if (is_jit && java->loses_callers && i > 0) {
			stack->end = STACK_BROKEN;
			return;
		}

		const struct java_frame *frame =
			is_jit && java->jvm ? jvm_frame(java->jvm, walked[i].address) : NULL;
		if (!frame || (!frame->count && i == 0))
			append(frames, stack, walked[i]);
		for (uint32_t j = 0; frame && j < frame->count; j++)
			append(frames, stack,
			       (struct frame){ module, frame->symbols[j] | JIT_NAMED, 0 });
	}
}

void java_frames_poll(struct java_frames *java)
{
	if (java->jvm)
		jvm_check_some(java->jvm);
}

bool java_frames_take_change(struct java_frames *java)
{
	return java->jvm && jvm_take_change(java->jvm);
}
