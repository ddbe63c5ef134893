#include "report/text/labels.h"

#include <inttypes.h>

#include "base/text.h"
#include "report/text/jit_roles.h"
#include "report/text/python_roles.h"
#include "report/text/short_name.h"
#include "report/text/wrappers.h"
#include "snapshot/filter.h"

#define MAX_MODULES_ADVISED 3

struct labeler {
	const struct process_snapshot *process;
	const struct report_options *options;
	struct label **labels;	  /* for each location: one for each symbol, or NULL */
	bool *is_helper;	  /* for each location: nameless, and part of a wrapper */
	struct frame_role *roles; /* for each location; NULL if the process runs no scripts */
	uint32_t *script_nodes;	  /* for each node; NULL until it is asked for */
	GHashTable *names;	  /* short and printable, by the address of the full name */
	GHashTable *skipped;	  /* for frame_matches */
	struct function_index *functions; /* NULL until it is asked for */
	GStringChunk *strings;
	GPtrArray *unnamed_modules;
};

static const struct label unknown_stack = { .name = "(stack unknown)", .module = "" };

static const char *keep_printable(struct labeler *labeler, const char *text)
{
	g_autofree char *printable = text_printable(text);
	return g_string_chunk_insert(labeler->strings, printable);
}

static const char *name_of(struct labeler *labeler, const char *function)
{
	const char *name = g_hash_table_lookup(labeler->names, function);

	if (!name) {
		g_autofree char *shortened = short_name(function);
		name = keep_printable(labeler, shortened);
		g_hash_table_insert(labeler->names, (void *)function, (void *)name);
	}
	return name;
}

static bool hides_helpers(struct labeler *labeler, const struct location *location)
{
	const char *function = location->symbols[0].function;
	return function && !location_is_interpreted(location) &&
	       wrapper_kind(name_of(labeler, function), NULL) == WRAPPER_ALLOCATOR;
}

/* A stripped library names its exported wrapper, but not the static functions behind it. */
static void find_helpers(struct labeler *labeler)
{
	const struct process_snapshot *process = labeler->process;

	FOR_EACH(const struct stack_node, node, process->nodes) {
		const struct location *location = process_location(process, node->location);
		if (location->symbols[0].function || labeler->is_helper[node->location] ||
		    node->caller == NO_NODE)
			continue;

		const struct location *caller =
			process_location(process, process_node(process, node->caller)->location);
		labeler->is_helper[node->location] =
			caller->module->path == location->module->path &&
			hides_helpers(labeler, caller);
	}
}

struct labeler *labeler_new(const struct process_snapshot *process,
			    const struct report_options *options)
{
	struct labeler *labeler =
		NEW(struct labeler, .process = process, .options = options,
		    .labels = g_new0(struct label *, process->locations->len),
		    .is_helper = g_new0(bool, process->locations->len),
		    .names = g_hash_table_new(NULL, NULL), .skipped = g_hash_table_new(NULL, NULL),
		    .strings = g_string_chunk_new(16384), .unnamed_modules = g_ptr_array_new());
	labeler->roles = python_roles_new(process, labeler->strings)
				 ?: jit_roles_new(process, labeler->strings);
	find_helpers(labeler);
	return labeler;
}

void labeler_free(struct labeler *labeler)
{
	for (guint i = 0; i < labeler->process->locations->len; i++)
		g_free(labeler->labels[i]);
	g_free(labeler->labels);
	g_free(labeler->is_helper);
	g_free(labeler->roles);
	g_free(labeler->script_nodes);
	g_hash_table_unref(labeler->names);
	g_hash_table_unref(labeler->skipped);
	g_clear_pointer(&labeler->functions, function_index_free);
	g_string_chunk_free(labeler->strings);
	g_ptr_array_unref(labeler->unnamed_modules);
	g_free(labeler);
}

static bool is_skipped(const struct labeler *labeler, const struct label *label)
{
	const GRegex *regex = labeler->options->skip_frames;

	return regex && (frame_matches(regex, labeler->skipped, label->location, label->symbol) ||
			 g_regex_match(regex, label->name, 0, NULL));
}

/* Scripts in many packages share a name, so a library's says whose it is. */
static char *short_file(const char *path, struct frame_role role)
{
	const char *name = basename(path);

	if (role.precedence && g_str_has_prefix(path, "node:"))
		return g_strdup(path);
	if (role.precedence && role.library && name != path &&
	    !g_str_has_prefix(name, role.library))
		return g_strconcat(role.library, "/", name, NULL);
	if (!role.precedence || !g_str_has_prefix(name, "__") || name == path)
		return g_strdup(name);

	g_autofree char *folder = g_path_get_dirname(path);
	return g_strconcat(basename(folder), "/", name, NULL);
}

static struct label make_label(struct labeler *labeler, uint32_t index, uint32_t symbol_index)
{
	const struct location *location = process_location(labeler->process, index);
	const struct symbol *symbol = &location->symbols[symbol_index];
	const char *module = keep_printable(labeler, basename(location->module->path));
	struct label label = { .module = module, .location = location, .symbol = symbol };
	struct frame_role role = labeler->roles ? labeler->roles[index] : (struct frame_role){ 0 };
	bool is_wrapper = labeler->is_helper[index] || is_runtime_module(module) || role.is_runtime;

	if (symbol->function && role.precedence) {
		label.name = keep_printable(labeler, symbol->function);
	} else if (symbol->function) {
		label.name = name_of(labeler, symbol->function);
		is_wrapper |= wrapper_kind(label.name, symbol->file) != WRAPPER_NONE;
	} else {
		g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, module, location->offset);
		label.name = g_string_chunk_insert(labeler->strings, name);
	}
	if (symbol->file) {
		g_autofree char *file = short_file(symbol->file, role);
		g_autofree char *source =
			g_strdup_printf(symbol->line ? "%s:%u" : "%s", file, symbol->line);
		label.source = keep_printable(labeler, source);
	}
	is_wrapper = is_wrapper || is_skipped(labeler, &label);
	label.folded = is_wrapper && !labeler->options->full_stacks;
	label.can_title = !is_wrapper && !labeler->options->full_stacks;
	label.precedence = is_wrapper ? PRECEDENCE_NATIVE : role.precedence;
	label.is_engine = role.is_engine;
	label.library = role.library ? keep_printable(labeler, role.library) : NULL;
	return label;
}

const struct label *label_of_symbol(struct labeler *labeler, uint32_t location, uint32_t symbol)
{
	if (!labeler->labels[location]) {
		uint32_t count = process_location(labeler->process, location)->symbol_count;
		labeler->labels[location] = g_new(struct label, count);
		for (uint32_t i = 0; i < count; i++)
			labeler->labels[location][i] = make_label(labeler, location, i);
	}
	return &labeler->labels[location][symbol];
}

/* A script's location has one symbol. */
static enum precedence precedence_in_titles(struct labeler *labeler, uint32_t location)
{
	const struct label *label = label_of_symbol(labeler, location, 0);
	return label->can_title ? label->precedence : PRECEDENCE_NATIVE;
}

const struct function_index *labeler_functions(struct labeler *labeler)
{
	if (!labeler->functions) {
		labeler->functions = function_index_new(labeler->process);
		FOR_EACH(struct function, each, labeler->functions->functions)
			each->folded =
				label_of_symbol(labeler, each->location, each->symbol)->folded;
		for (guint i = 0; labeler->roles && i < labeler->process->locations->len; i++)
			labeler->functions->precedences[i] = precedence_in_titles(labeler, i);
	}
	return labeler->functions;
}

const struct label *label_of_function(struct labeler *labeler, uint32_t function)
{
	if (function == NO_FUNCTION)
		return &unknown_stack;
	const struct function *found = function_at(labeler_functions(labeler), function);
	return label_of_symbol(labeler, found->location, found->symbol);
}

GPtrArray *labels_of_stack(struct labeler *labeler, uint32_t node)
{
	const struct process_snapshot *process = labeler->process;
	GPtrArray *labels = g_ptr_array_new();

	for (; node != NO_NODE; node = process_node(process, node)->caller) {
		uint32_t location = process_node(process, node)->location;
		for (uint32_t i = 0; i < process_location(process, location)->symbol_count; i++)
			g_ptr_array_add(labels, (void *)label_of_symbol(labeler, location, i));
	}
	return labels;
}

guint labels_lead_position(const GPtrArray *labels)
{
	const struct label *lead = NULL;
	guint position = 0;

	for (guint i = 0; i < labels->len; i++) {
		const struct label *label = labels->pdata[i];
		if (!label->folded && (!lead || label->precedence > lead->precedence)) {
			lead = label;
			position = i;
		}
	}
	return position;
}

guint labels_title_position(const GPtrArray *labels)
{
	guint position = labels_lead_position(labels);

	return position && ((const struct label *)labels->pdata[position])->can_title ? position
										      : 0;
}

static uint32_t *find_script_nodes(struct labeler *labeler)
{
	const struct process_snapshot *process = labeler->process;
	uint32_t *found = g_new0(uint32_t, process->nodes->len);

	for (guint n = 0; n < process->nodes->len; n++) {
		const struct stack_node *node = process_node(process, n);
		uint32_t outer = node->caller == NO_NODE ? NO_NODE : found[node->caller];
		enum precedence least =
			outer == NO_NODE ? PRECEDENCE_STANDARD
					 : precedence_in_titles(
						   labeler, process_node(process, outer)->location);
		found[n] = precedence_in_titles(labeler, node->location) >= least ? n : outer;
	}
	return found;
}

uint32_t labeler_script_node(struct labeler *labeler, uint32_t node)
{
	if (!labeler->roles || node == NO_NODE)
		return NO_NODE;
	if (!labeler->script_nodes)
		labeler->script_nodes = find_script_nodes(labeler);
	return labeler->script_nodes[node];
}

const struct label *label_of_stack(struct labeler *labeler, uint32_t node)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);
	return labels->len ? labels->pdata[labels_title_position(labels)] : &unknown_stack;
}

const struct label *label_of_named_caller(struct labeler *labeler, uint32_t node)
{
	if (labeler_script_node(labeler, node) != NO_NODE)
		return NULL;

	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);
	FOR_EACH_POINTER(const struct label, label, labels) {
		if (!label->folded && label->symbol->function)
			return label == label_of_stack(labeler, node) ? NULL : label;
	}
	return NULL;
}

static bool has_string(const GPtrArray *strings, const char *string)
{
	return g_ptr_array_find_with_equal_func((GPtrArray *)strings, string, g_str_equal, NULL);
}

char *label_show(struct labeler *labeler, const struct label *label, int width)
{
	if (!label->symbol || label->symbol->function)
		return short_name_fit(label->name, width);

	/* In a stack of a script, nobody needs the names of the interpreter's own frames. */
	if (!(labeler->roles && label->folded) &&
	    !has_string(labeler->unnamed_modules, label->module))
		g_ptr_array_add(labeler->unnamed_modules, (void *)label->module);

	/* The offset is what tells one such frame from the next. */
	const char *offset = strrchr(label->name, '+');
	g_autofree char *module = short_name_fit(label->module, width - (int)strlen(offset));
	return g_strconcat(module, offset, NULL);
}

void labeler_collect_unnamed(const struct labeler *labeler, GPtrArray *modules)
{
	FOR_EACH_POINTER(const char, module, labeler->unnamed_modules) {
		if (!has_string(modules, module))
			g_ptr_array_add(modules, g_strdup(module));
	}
}

char *symbols_advice(const GPtrArray *modules)
{
	g_autoptr(GString) text = g_string_new(NULL);
	guint files = 0;

	FOR_EACH_POINTER(const char, module, modules) {
		if (*module != '[' && files++ < MAX_MODULES_ADVISED)
			g_string_append_printf(text, "%s%s",
					       files > 1 ? ", " : "Names are missing in ", module);
	}
	if (files > MAX_MODULES_ADVISED)
		g_string_append_printf(text, " and %u more", files - MAX_MODULES_ADVISED);
	if (files)
		g_string_append(text, ": install debug symbols (a -dbgsym or -debuginfo package), "
				      "give --debug-dir DIR or --debuginfod, or build with -g. ");
	if (has_string(modules, JIT_MODULE))
		g_string_append(text, "Code in " JIT_MODULE " gets names if the runtime writes "
				      "/tmp/perf-PID.map: start node with --perf-basic-prof "
				      "--interpreted-frames-native-stack.");
	return text->len ? g_strdup(g_strchomp(text->str)) : NULL;
}
