#include "support/snapshot_builder.h"

#include "base/clock.h"
#include "snapshot/figures.h"
#include "snapshot/name_pool.h"

struct process_snapshot *build_process(struct snapshot *snapshot, uint32_t pid, const char *comm)
{
	struct process_snapshot *process = process_snapshot_new();

	process->pid = pid;
	process->ppid = 1;
	process->comm = g_strdup(comm);
	process->cmdline = g_strsplit(comm, " ", 0);
	process->allocator = g_strdup("glibc");
	process->duration_ns = 60 * NS_PER_S;
	process->trend_window_ns = 30 * NS_PER_S;
	process->totals.temporary = 0;
	process->quality.unknown_frees = 0;
	process->names = name_pool_new();
	g_ptr_array_add(snapshot->processes, process);
	return process;
}

/* The symbol points into the text, which it cuts up. */
static struct symbol parse_symbol(char *text, bool inlined)
{
	struct symbol symbol = { .function = text, .inlined = inlined };
	char *at = strrchr(text, '@');

	if (at) {
		char *colon = strrchr(at, ':');
		*at = *colon = '\0';
		symbol.file = at + 1;
		symbol.line = g_ascii_strtoull(colon + 1, NULL, 10);
		if (g_str_has_suffix(symbol.file, ".py") || g_str_has_suffix(symbol.file, ">"))
			symbol.language = LANGUAGE_PYTHON;
	}
	return symbol;
}

static const struct location *parse_location(struct name_pool *names, const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text, " | ", 0);
	guint count = g_strv_length(parts);
	g_autofree struct symbol *symbols = g_new0(struct symbol, count);
	struct code_module module = { BUILT_MODULE, NULL };
	struct location location = { NULL, g_str_hash(text), count, symbols };
	char *offset = strstr(parts[0], "+0x");
	char *in = strstr(parts[count - 1], " in /") ?: strstr(parts[count - 1], " in [");

	if (in) {
		*in = '\0';
		module.path = in + strlen(" in ");
	}
	if (offset) {
		location.offset = g_ascii_strtoull(offset + 1, NULL, 16);
		*offset = '\0';
		module.path = parts[0];
	} else {
		for (guint i = 0; i < count; i++)
			symbols[i] = parse_symbol(parts[i], i + 1 < count);
	}
	if (location_is_interpreted(&location) || g_str_equal(module.path, "[python]")) {
		symbols[0].language = LANGUAGE_PYTHON;
		module.path = "[python]";
		location.offset = symbols[0].line;
	}
	location.module = name_pool_add_module(names, &module);
	return name_pool_add_location(names, &location);
}

static uint32_t intern_location(struct process_snapshot *process, const char *text)
{
	const struct location *location = parse_location(process->names, text);

	for (guint i = 0; i < process->locations->len; i++) {
		const struct location *known = process_location(process, i);
		if (known->offset == location->offset &&
		    known->module->path == location->module->path &&
		    known->symbols[0].function == location->symbols[0].function &&
		    known->symbols[0].file == location->symbols[0].file)
			return i;
	}
	g_ptr_array_add(process->locations, (void *)location);
	return process->locations->len - 1;
}

static uint32_t intern_node(struct process_snapshot *process, struct stack_node node)
{
	for (guint i = 0; i < process->nodes->len; i++) {
		if (!memcmp(process_node(process, i), &node, sizeof(node)))
			return i;
	}
	g_array_append_val(process->nodes, node);
	return process->nodes->len - 1;
}

static uint32_t intern_stack(struct process_snapshot *process, const char *text)
{
	g_auto(GStrv) frames = g_strsplit(text, " < ", 0);
	uint32_t node = NO_NODE;

	for (guint i = g_strv_length(frames); i-- > 0;)
		node = intern_node(
			process, (struct stack_node){ node, intern_location(process, frames[i]) });
	return node;
}

struct stack_stats *build_stack(struct process_snapshot *process, const char *frames,
				struct usage usage)
{
	struct stack_stats stack = {
		.node = intern_stack(process, frames),
		.usage = usage,
		.trend = { VERDICT_UNKNOWN, NOT_MEASURED },
		.live_bytes_error = NOT_MEASURED,
		.min_lifetime_ns = NOT_MEASURED,
		.mean_lifetime_ns = NOT_MEASURED,
		.max_lifetime_ns = NOT_MEASURED,
		.oldest_live_ns = NOT_MEASURED,
	};
	g_array_append_val(process->stacks, stack);
	process->totals = process_tally(process).usage;
	return &g_array_index(process->stacks, struct stack_stats, process->stacks->len - 1);
}

struct mapping_stats *build_mapping(struct process_snapshot *process, const char *frames,
				    int64_t count, int64_t live_bytes)
{
	struct mapping_stats mapping = {
		.node = intern_stack(process, frames),
		.count = count,
		.live_bytes = live_bytes,
		.resident_bytes = NOT_MEASURED,
		.trend = { VERDICT_UNKNOWN, NOT_MEASURED },
	};
	g_array_append_val(process->mappings, mapping);
	return &g_array_index(process->mappings, struct mapping_stats, process->mappings->len - 1);
}

struct touch_stats *build_touch(struct process_snapshot *process, const char *frames,
				int64_t resident_bytes)
{
	struct touch_stats touch = { intern_stack(process, frames), STACK_COMPLETE, resident_bytes,
				     resident_bytes, UNKNOWN_TREND };
	process->has_touches = true;
	g_array_append_val(process->touches, touch);
	return &g_array_index(process->touches, struct touch_stats, process->touches->len - 1);
}

void build_thread(struct process_snapshot *process, struct thread_stats thread)
{
	g_array_append_val(process->threads, thread);
}

struct usage held(int64_t blocks, int64_t bytes)
{
	return (struct usage){ .allocs = blocks,
			       .alloc_bytes = bytes,
			       .live_blocks = blocks,
			       .live_bytes = bytes,
			       .peak_bytes = bytes };
}

char *render(const char *format, const struct snapshot *snapshot, struct report_options options)
{
	struct error err;
	const struct report_format *found;
	if (report_format_by_name(format, &err, &found) < 0)
		g_error("%s", err.text);

	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	if (found->write(out, snapshot, &options, &err) < 0)
		g_error("%s", err.text);
	fclose(out);
	return text;
}
