/* Protocol buffers that follow one another read as one, so each sample, location and string is
 * encoded when it is met, as a profile that holds nothing else. */
#include "report/formats/writers.h"

#include <inttypes.h>
#include <pprof.pb-c.h>

#include "base/gzip.h"
#include "base/text.h"
#include "report/formats/holder_stacks.h"
#include "report/look_facts.h"
#include "report/metric.h"
#include "report/text/caveats.h"
#include "report/text/labels.h"

/* Scrapers know a location by its address, and real addresses clash between processes. So each
 * 4 GiB of a module is mapped at an address that follows from the module's name alone. */
#define WINDOW_BYTES (UINT64_C(1) << 32)
#define WINDOWS INT32_MAX

struct pprof_writer {
	FILE *out;
	GByteArray *encoded; /* one part at a time */
	/* Each of these three gives a number for a text that it owns. */
	GHashTable *strings;
	GHashTable *functions;
	GHashTable *windows;
	GHashTable *mappings;  /* window number -> id, as Parca wants ids to count from 1 */
	GHashTable *locations; /* address -> struct pprof_location */
	GPtrArray *columns;    /* const struct figure *: the values of a sample */
	bool shows_holders;
	const struct process_snapshot *process; /* whose samples are being added */
};

struct pprof_location {
	uint64_t id;
	uint64_t function_id; /* the innermost */
	int64_t line;
};

static void append(struct pprof_writer *writer, const Pprof__Profile *part)
{
	g_byte_array_set_size(writer->encoded, pprof__profile__get_packed_size(part));
	pprof__profile__pack(part, writer->encoded->data);
	fwrite(writer->encoded->data, 1, writer->encoded->len, writer->out);
}

#define APPEND_ONE(writer, field, element)                                                         \
	do {                                                                                       \
		Pprof__Profile part = PPROF__PROFILE__INIT;                                        \
		part.n_##field = 1;                                                                \
		part.field = (typeof(element)[]){ element };                                       \
		append(writer, &part);                                                             \
	} while (0)

static int64_t add_string(struct pprof_writer *writer, const char *text)
{
	void *index;

	text = text ?: "";
	if (!g_hash_table_lookup_extended(writer->strings, text, NULL, &index)) {
		g_autofree char *printable = text_printable(text);
		APPEND_ONE(writer, string_table, printable);
		index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
		g_hash_table_insert(writer->strings, g_strdup(text), index);
	}
	return GPOINTER_TO_UINT(index);
}

static uint64_t add_function(struct pprof_writer *writer, const char *name,
			     const struct symbol *symbol)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;
	function.name = add_string(writer, name);
	/* If the two are equal, pprof shortens the name again, and drops all between brackets. */
	g_autofree char *full_name = text_printable(symbol->function ?: name);
	if (strcmp(full_name, name) != 0)
		function.system_name = add_string(writer, full_name);
	function.filename = add_string(writer, symbol->file);

	g_autofree char *key = g_strdup_printf("%" PRId64 " %" PRId64 " %" PRId64, function.name,
					       function.system_name, function.filename);
	function.id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->functions, key));
	if (!function.id) {
		function.id = g_hash_table_size(writer->functions) + 1;
		g_hash_table_insert(writer->functions, MOVE(key), GUINT_TO_POINTER(function.id));
		APPEND_ONE(writer, function, &function);
	}
	return function.id;
}

/* Returns the number of its window. */
static guint add_mapping(struct pprof_writer *writer, const struct location *location)
{
	const struct code_module *module = location->module;
	uint64_t first_offset = location->offset & -WINDOW_BYTES;
	g_autofree char *key = g_strdup_printf("%" PRIx64 " %s %s", first_offset,
					       module->build_id ?: "", module->path);
	guint window = GPOINTER_TO_UINT(g_hash_table_lookup(writer->windows, key));
	if (window)
		return window;

	window = g_str_hash(key);
	do
		window = window % (WINDOWS - 1) + 1;
	while (g_hash_table_contains(writer->mappings, GUINT_TO_POINTER(window)));
	g_hash_table_insert(writer->windows, MOVE(key), GUINT_TO_POINTER(window));

	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	mapping.id = g_hash_table_size(writer->windows);
	mapping.memory_start = window * WINDOW_BYTES;
	mapping.memory_limit = mapping.memory_start + WINDOW_BYTES;
	mapping.file_offset = first_offset;
	mapping.filename = add_string(writer, module->path);
	mapping.build_id = add_string(writer, module->build_id);
	/* Or else pprof would look for names in whatever file has that path on its own machine. */
	mapping.has_functions = mapping.has_filenames = true;
	mapping.has_line_numbers = mapping.has_inline_frames = true;
	g_hash_table_insert(writer->mappings, GUINT_TO_POINTER(window),
			    GSIZE_TO_POINTER(mapping.id));
	APPEND_ONE(writer, mapping, &mapping);
	return window;
}

/* An interpreted frame's offset is its line, which frames in many files share. */
static uint64_t place_in_window(const struct location *site)
{
	const struct symbol *symbol = site->symbols;

	if (!location_is_interpreted(site))
		return site->offset % WINDOW_BYTES;
	return (g_str_hash(symbol->file ?: "") + g_str_hash(symbol->function ?: "") +
		symbol->line) %
	       WINDOW_BYTES;
}

/* `names` has one for each symbol. */
static uint64_t add_location(struct pprof_writer *writer, const struct location *site,
			     const char *const *names)
{
	g_autofree Pprof__Line *lines = g_new(Pprof__Line, site->symbol_count);
	g_autofree Pprof__Line **line_list = g_new(Pprof__Line *, site->symbol_count);
	for (uint32_t i = 0; i < site->symbol_count; i++) {
		pprof__line__init(line_list[i] = &lines[i]);
		lines[i].function_id = add_function(writer, names[i], &site->symbols[i]);
		lines[i].line = site->symbols[i].line;
	}

	Pprof__Location location = PPROF__LOCATION__INIT;
	guint window = add_mapping(writer, site);
	location.mapping_id =
		(gsize)g_hash_table_lookup(writer->mappings, GUINT_TO_POINTER(window));
	location.address = window * WINDOW_BYTES + place_in_window(site);
	/* Generated code can have several functions at one place. Later ones move along. */
	for (const struct pprof_location *known;
	     (known = g_hash_table_lookup(writer->locations, GSIZE_TO_POINTER(location.address)));
	     location.address++) {
		if (known->function_id == lines[0].function_id && known->line == lines[0].line)
			return known->id;
	}
	location.id = g_hash_table_size(writer->locations) + 1;
	location.n_line = site->symbol_count;
	location.line = line_list;
	APPEND_ONE(writer, location, &location);
	g_hash_table_insert(
		writer->locations, GSIZE_TO_POINTER(location.address),
		NEW(struct pprof_location, location.id, lines[0].function_id, lines[0].line));
	return location.id;
}

static uint64_t add_unknown_callers(struct pprof_writer *writer)
{
	const struct code_module module = { "[unknown]", NULL };
	const struct location site = { &module, 0, 1, &(struct symbol){ 0 } };

	return add_location(writer, &site, &(const char *){ UNKNOWN_CALLERS });
}

/* pprof takes the first mapping for the program's. */
static void add_program(struct pprof_writer *writer, const struct process_snapshot *process)
{
	FOR_EACH_POINTER(const struct location, site, process->locations) {
		const char *path = site->module->path;
		if (*path != '[' && !strstr(path, ".so.") && !g_str_has_suffix(path, ".so")) {
			add_mapping(writer, site);
			return;
		}
	}
}

/* The id of each of the process's locations. */
static uint64_t *add_locations(struct pprof_writer *writer, const struct process_snapshot *process,
			       const struct report_options *options)
{
	AUTO(labeler_free) struct labeler *labeler = labeler_new(process, options);
	uint64_t *ids = g_new(uint64_t, process->locations->len);

	add_program(writer, process);
	for (guint i = 0; i < process->locations->len; i++) {
		const struct location *site = process_location(process, i);
		g_autofree const char **names = g_new(const char *, site->symbol_count);
		for (uint32_t s = 0; s < site->symbol_count; s++)
			names[s] = label_of_symbol(labeler, i, s)->name;
		ids[i] = add_location(writer, site, names);
	}
	return ids;
}

static Pprof__Label make_label(struct pprof_writer *writer, const char *key, const char *value)
{
	Pprof__Label label = PPROF__LABEL__INIT;

	label.key = add_string(writer, key);
	label.str = add_string(writer, value);
	return label;
}

/* `frames` has the ids of locations, the innermost first. */
static void add_sample(struct pprof_writer *writer, const GArray *frames, const struct usage *usage)
{
	char pid_text[16];
	g_snprintf(pid_text, sizeof(pid_text), "%u", writer->process->pid);
	Pprof__Label pid = make_label(writer, "pid", pid_text);
	Pprof__Label comm = make_label(writer, "comm", writer->process->comm ?: "?");
	Pprof__Label *labels[] = { &pid, &comm };
	int64_t values[sizeof(struct usage) / sizeof(int64_t)];

	for (guint c = 0; c < writer->columns->len; c++)
		values[c] = figure_get(writer->columns->pdata[c], usage);

	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.n_location_id = frames->len;
	sample.location_id = &g_array_index(frames, uint64_t, 0);
	sample.n_value = writer->columns->len;
	sample.value = values;
	sample.n_label = G_N_ELEMENTS(labels);
	sample.label = labels;
	APPEND_ONE(writer, sample, &sample);
}

static void add_calls(struct pprof_writer *writer, const struct report_options *options)
{
	const struct process_snapshot *process = writer->process;
	g_autofree uint64_t *location_ids = add_locations(writer, process, options);
	g_autoptr(GArray) frames = ARRAY_OF(uint64_t);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		g_array_set_size(frames, 0);
		for (uint32_t n = stack->node; n != NO_NODE; n = process_node(process, n)->caller)
			g_array_append_val(frames,
					   location_ids[process_node(process, n)->location]);
		if (!frames->len || stack->end != STACK_COMPLETE)
			g_array_append_vals(frames, &(uint64_t){ add_unknown_callers(writer) }, 1);
		add_sample(writer, frames, &stack->usage);
	}
}

static void add_holder_stack(const struct holder_stack *stack, void *context)
{
	struct pprof_writer *writer = context;
	const struct code_module module = { "[heap]", NULL };
	g_autoptr(GArray) frames = ARRAY_OF(uint64_t);

	FOR_EACH_POINTER(const char, name, stack->names) {
		const struct location site = { &module, g_str_hash(name), 1,
					       &(struct symbol){ 0 } };
		uint64_t id = add_location(writer, &site, &name);
		g_array_prepend_val(frames, id);
	}
	add_sample(writer, frames,
		   &(struct usage){ .live_blocks = stack->blocks, .live_bytes = stack->bytes });
}

static Pprof__ValueType make_type(struct pprof_writer *writer, const char *name, const char *unit)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = add_string(writer, name);
	type.unit = add_string(writer, unit);
	return type;
}

/* A sample cannot say that a figure was not measured, so such a figure gets no column. */
static GPtrArray *choose_columns(const struct snapshot *snapshot, bool shows_holders)
{
	GPtrArray *columns = g_ptr_array_new();

	FOR_EACH_FIGURE(figure, usage_figures) {
		bool is_column = figure->pprof &&
				 (!shows_holders || g_str_has_prefix(figure->pprof, "inuse_"));
		FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes)
			is_column &= is_look_alone(process) ||
				     figure_get(figure, &process->totals) != NOT_MEASURED;
		if (is_column)
			g_ptr_array_add(columns, (void *)figure);
	}
	return columns;
}

static void add_header(struct pprof_writer *writer, const struct snapshot *snapshot,
		       const struct report_options *options)
{
	const struct figure *first_shown = metric_figure(METRIC_LIVE);

	FOR_EACH_POINTER(const struct figure, figure, writer->columns) {
		Pprof__ValueType type = make_type(writer, figure->pprof,
						  figure->unit == UNIT_COUNT ? "count" : "bytes");
		if (figure == metric_figure(options->sort))
			first_shown = figure;
		APPEND_ONE(writer, sample_type, &type);
	}

	Pprof__ValueType period_type = make_type(writer, "space", "bytes");
	Pprof__Profile header = PPROF__PROFILE__INIT;
	header.default_sample_type = add_string(writer, first_shown->pprof);
	header.time_nanos = snapshot->wall_time_ns;
	header.period_type = &period_type;
	header.period = 1;
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		/* Parca takes a profile that has a duration for the change during that time. */
		if (!options->is_scrape)
			header.duration_nanos =
				MAX(header.duration_nanos, (int64_t)process->duration_ns);
		header.period = MAX(header.period, (int64_t)process->coverage.sample_bytes);
	}
	append(writer, &header);

	g_autoptr(GPtrArray) caveats = caveats_of_snapshot(snapshot, writer->shows_holders);
	for (guint i = 0; i < caveats->len; i++) {
		int64_t comment = add_string(writer, caveats->pdata[i]);
		APPEND_ONE(writer, comment, comment);
	}
}

static GHashTable *numbers_by_text(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void write_packed(const void *packed, size_t length, void *out)
{
	fwrite(packed, 1, length, out);
}

int pprof_report_write(FILE *out, const struct snapshot *snapshot,
		       const struct report_options *options, struct error *err)
{
	/* Every scrape of a series must be of the same kind. */
	bool shows_holders = all_are_looks_alone(snapshot) && !options->is_scrape;
	int rc = shows_holders ? holder_stacks_check(snapshot, METRIC_LIVE, err) : 0;
	if (rc < 0)
		return rc;

	g_autoptr(GByteArray) encoded = g_byte_array_new();
	g_autoptr(GHashTable) strings = numbers_by_text();
	g_autoptr(GHashTable) functions = numbers_by_text();
	g_autoptr(GHashTable) windows = numbers_by_text();
	g_autoptr(GHashTable) mappings = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) locations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GPtrArray) columns = choose_columns(snapshot, shows_holders);
	AUTO(fclose) FILE *gzip = gzip_open(write_packed, out);
	struct pprof_writer writer = { gzip,	  encoded, strings,
				       functions, windows, mappings,
				       locations, columns, .shows_holders = shows_holders };

	add_string(&writer, "");
	add_header(&writer, snapshot, options);
	for (guint i = 0; i < snapshot->processes->len; i++) {
		writer.process = snapshot_process(snapshot, i);
		if (shows_holders)
			holder_stacks_each(writer.process, METRIC_LIVE, add_holder_stack, &writer);
		else
			add_calls(&writer, options);
	}
	return 0;
}
