#include "report/views/stack_text.h"

#include "report/text/short_name.h"
#include "report/text/styled.h"

#define INDENT "    "
#define NAME_COLUMN_WIDTH 23
#define MAX_CALLER_WIDTH 48
#define MAX_LIBRARIES_NAMED 3
#define JAVA_FLAG "-XX:+PreserveFramePointer"
#define VIA "  via "
#define ROWS_COMPARED 16
#define OMISSION DIM " < ..." PLAIN

/* The name is padded only as far as that leaves `spare` columns. */
static char *padded_title(struct labeler *labeler, const struct label *label, int width, int spare)
{
	const char *place = label->source;
	if (!place && label->symbol && label->symbol->function && strstr(label->module, ".so"))
		place = label->module;

	/* A line number is worth some of a long name; a module is not. */
	int place_width = place ? styled_width(place) + 2 : 0;
	bool makes_room = label->source && width - place_width >= NAME_COLUMN_WIDTH;
	g_autofree char *name =
		label_show(labeler, label, makes_room ? width - place_width : width);
	GString *title = g_string_new(NULL);

	g_string_printf(title, BOLD "%s" PLAIN, name);
	if (place && styled_width(name) + place_width <= width) {
		styled_pad(title, MIN(NAME_COLUMN_WIDTH, MAX(width - place_width - spare, 0)));
		g_string_append_printf(title, "  %s%s" PLAIN, label->source ? ACCENT : DIM, place);
	}
	return g_string_free(title, FALSE);
}

char *frame_title(struct labeler *labeler, const struct label *label, int width)
{
	return padded_title(labeler, label, width, 0);
}

static const struct label *label_at(const GPtrArray *labels, guint index)
{
	return labels->pdata[index];
}

char *stack_via(const GPtrArray *labels, guint title)
{
	const struct label *called = NULL, *last = NULL;

	for (guint i = title; i--;) {
		const struct label *label = label_at(labels, i);
		if (label->folded || !label->library)
			continue;
		called = called ?: label;
		last = label;
	}
	if (!called)
		return NULL;
	if (called->precedence &&
	    (last->precedence || last->is_engine || g_str_equal(last->library, called->library)))
		return g_strconcat(called->library, ".", called->name, NULL);
	if (last->is_engine && last->symbol->function)
		return g_strdup(last->name);
	return g_strdup((last->precedence ? called : last)->library);
}

char *stack_via_left_out(const struct listing *listing, const struct row *row, const char *line)
{
	if (!listing->view->has_stacks ||
	    labeler_script_node(listing->labeler, row->node) == NO_NODE || strstr(line, VIA))
		return NULL;

	g_autoptr(GPtrArray) labels = labels_of_stack(listing->labeler, row->node);
	g_autofree char *via = stack_via(labels, labels_title_position(labels));
	return via ? g_strconcat(DIM "via ", via, PLAIN, NULL) : NULL;
}

static char *script_title(struct labeler *labeler, const GPtrArray *labels, guint position,
			  int width)
{
	g_autofree char *via = stack_via(labels, position);
	g_autofree char *note = via ? g_strconcat(DIM VIA, via, PLAIN, NULL) : g_strdup("");
	g_autofree char *title =
		padded_title(labeler, label_at(labels, position), width, styled_width(note));

	/* The library alone may still fit. */
	if (via && styled_width(title) + styled_width(note) > width) {
		g_free(note);
		note = g_strdup_printf(DIM VIA "%.*s" PLAIN, (int)strcspn(via, "."), via);
	}
	return styled_width(title) + styled_width(note) <= width ? g_strconcat(title, note, NULL)
								 : MOVE(title);
}

char *stack_title(const struct listing *listing, const struct row *row, int width)
{
	struct labeler *labeler = listing->labeler;
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, row->node);
	guint position = labels_title_position(labels);

	if (labeler_script_node(labeler, row->node) != NO_NODE)
		return script_title(labeler, labels, position, width);

	g_autofree char *title = frame_title(labeler, label_of_stack(labeler, row->node), width);
	const struct label *caller = label_of_named_caller(labeler, row->node);
	const struct label *note = caller ?: position ? labels->pdata[position - 1] : NULL;
	const char *relation = caller ? "  under " : VIA;
	int room = width - styled_width(title) - (int)strlen(relation);
	g_autofree char *gist =
		note && note->symbol->function ? short_name_gist(note->name, room) : NULL;

	return gist ? g_strconcat(title, DIM, relation, gist, PLAIN, NULL) : MOVE(title);
}

char *stack_origin(struct labeler *labeler, uint32_t node, int width)
{
	const struct label *label = label_of_stack(labeler, node);
	g_autofree char *name = label_show(labeler, label, width);
	g_autofree char *placed = g_strjoin(", ", name, label->source, NULL);

	return styled_width(placed) <= width ? MOVE(placed) : MOVE(name);
}

/* Without this flag, compiled Java code keeps no frame pointers. */
static bool needs_java_flag(const struct process_snapshot *process, uint32_t node)
{
	bool has_jit = false, has_java = false;

	for (; node != NO_NODE; node = process_node(process, node)->caller)
		has_jit |=
			g_str_equal(process_location(process, process_node(process, node)->location)
					    ->module->path,
				    JIT_MODULE);
	for (guint i = 0; has_jit && !has_java && i < process->locations->len; i++)
		has_java =
			g_str_has_suffix(process_location(process, i)->module->path, "/libjvm.so");
	return has_java && !(process->cmdline &&
			     g_strv_contains((const char *const *)process->cmdline, JAVA_FLAG));
}

const char *stack_end_remark(const struct listing *listing, const struct row *row)
{
	if (row->end == STACK_COMPLETE)
		return NULL;
	if (row->end == STACK_CUT)
		return "[cut: too deep]";
	return needs_java_flag(listing->process, row->node) ? "[broken: callers need " JAVA_FLAG "]"
							    : "[broken: callers unknown]";
}

/* How many frames two stacks share, from the allocator outwards. */
static guint shared_frames(const struct process_snapshot *process, uint32_t a, uint32_t b)
{
	guint count = 0;

	while (a != NO_NODE && b != NO_NODE &&
	       process_node(process, a)->location == process_node(process, b)->location) {
		count +=
			process_location(process, process_node(process, a)->location)->symbol_count;
		a = process_node(process, a)->caller;
		b = process_node(process, b)->caller;
	}
	return count;
}

/* What a script's line calls is not among its callers. */
static uint32_t compared_node(const struct listing *listing, const struct row *row)
{
	uint32_t script = labeler_script_node(listing->labeler, row->node);
	return script == NO_NODE ? row->node : script;
}

static guint first_distinct_frame(const struct listing *listing, const struct row *row, guint title)
{
	size_t position = row - listing_row(listing, 0);
	uint32_t node = compared_node(listing, row);
	guint shared = 0;

	for (const struct row *above = row - MIN(position, ROWS_COMPARED); above < row; above++)
		shared = MAX(shared,
			     shared_frames(listing->process, node, compared_node(listing, above)));
	return node == row->node ? shared : title + shared;
}

struct flow {
	GPtrArray *lines;
	GString *line;
	int width;
	int lines_left; /* after this one */
};

/* False if it does not fit, with `reserve` columns to spare on the last line. */
static bool flow_add(struct flow *flow, const char *piece, int reserve)
{
	int piece_width = styled_width(piece);
	bool is_empty = flow->line->len < sizeof(INDENT);

	if (!is_empty && flow->lines_left &&
	    styled_width(flow->line->str) + piece_width > flow->width) {
		g_ptr_array_add(flow->lines, styled_clip(flow->line->str, flow->width));
		g_string_assign(flow->line, INDENT);
		flow->lines_left--;
	}
	if (!is_empty && !flow->lines_left &&
	    styled_width(flow->line->str) + piece_width + reserve > flow->width)
		return false;
	g_string_append(flow->line, piece);
	return true;
}

static guint next_shown(const GPtrArray *labels, guint from)
{
	while (from < labels->len && label_at(labels, from)->folded)
		from++;
	return from;
}

/* Frames that are shown as one: the same call in a recursion, a module's nameless ones, or the
 * libraries between two lines of an application. */
struct frame_run {
	const struct label *first;
	guint repeats;
	guint nameless; /* after the first */
	guint next;
	guint libraries;			    /* frames, with the first */
	const char *names[MAX_LIBRARIES_NAMED + 1]; /* of those libraries */
};

static struct frame_run libraries_at(const GPtrArray *labels, guint start, guint distinct)
{
	struct frame_run run = { label_at(labels, start), 1, .next = start };
	guint named = 0;

	for (; run.next < labels->len; run.next = next_shown(labels, run.next + 1)) {
		const char *library = label_at(labels, run.next)->library;
		if (!library || (run.libraries && (run.next == distinct || start == distinct)))
			break;
		run.libraries++;
		if (named < MAX_LIBRARIES_NAMED && !g_strv_contains(run.names, library))
			run.names[named++] = library;
	}
	return run;
}

/* A run of nameless frames stops short of `distinct`. */
static struct frame_run run_at(const GPtrArray *labels, guint start, guint distinct,
			       bool joins_nameless)
{
	struct frame_run run = { label_at(labels, start), 1,
				 .next = next_shown(labels, start + 1) };

	if (joins_nameless && run.first->library &&
	    label_at(labels, labels_title_position(labels))->precedence == PRECEDENCE_APPLICATION &&
	    run.first->can_title)
		return libraries_at(labels, start, distinct);
	for (; run.next < labels->len; run.next = next_shown(labels, run.next + 1)) {
		const struct label *label = label_at(labels, run.next);
		if (joins_nameless && !run.first->symbol->function && !label->symbol->function &&
		    run.next != distinct && g_str_equal(label->module, run.first->module))
			run.nameless++;
		else if (label == run.first && !run.nameless)
			run.repeats++;
		else
			break;
	}
	return run;
}

static char *run_text(struct labeler *labeler, const struct frame_run *run, int width)
{
	if (run->libraries > 1) {
		g_autofree char *names = g_strjoinv(", ", (char **)run->names);
		g_autofree char *fitted = styled_clip(names, width);
		return g_strdup_printf(DIM " < %u frames in %s" PLAIN, run->libraries, fitted);
	}

	g_autofree char *name = label_show(labeler, run->first, width);
	GString *text = g_string_new(DIM " < " PLAIN);

	g_string_append(text, name);
	if (run->first->source)
		g_string_append_printf(text, " " DIM "%s" PLAIN, run->first->source);
	if (run->repeats > 1)
		g_string_append_printf(text, " (x%u)", run->repeats);
	if (run->nameless)
		g_string_append_printf(text, DIM " (and %u more)" PLAIN, run->nameless);
	return g_string_free(text, FALSE);
}

/* Adds the frames from `next` on while they fit, and returns the first that did not. */
static guint flow_frames(struct flow *flow, struct labeler *labeler, const GPtrArray *labels,
			 guint next, guint distinct, int reserve)
{
	bool is_whole = flow->lines_left < 0;
	int name_width = is_whole ? flow->width * 2 / 3 : MIN(MAX_CALLER_WIDTH, flow->width / 2);
	int distinct_width = 0;

	if (distinct < labels->len) {
		struct frame_run run = run_at(labels, distinct, distinct, !is_whole);
		g_autofree char *text = run_text(labeler, &run, name_width);
		distinct_width = styled_width(text) + styled_width(OMISSION);
	}
	while ((next = next_shown(labels, next)) < labels->len) {
		struct frame_run run = run_at(labels, next, distinct, !is_whole);
		g_autofree char *text = run_text(labeler, &run, name_width);
		int spare = reserve + (run.next < labels->len ? styled_width(OMISSION) : 0) +
			    (run.next <= distinct ? distinct_width : 0);
		if (!flow_add(flow, text, spare))
			break;
		next = run.next;
	}
	return next;
}

void stack_callers(GPtrArray *lines, const struct listing *listing, const struct row *row,
		   int width, int max_lines)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(listing->labeler, row->node);
	g_autoptr(GString) line = g_string_new(INDENT);
	struct flow flow = { lines, line, width, max_lines - 1 };
	const char *remark = row->node == NO_NODE ? NULL : stack_end_remark(listing, row);
	g_autofree char *ending =
		remark ? g_strconcat(" " CAUTION, remark, PLAIN, NULL) : g_strdup("");
	guint title = labels_title_position(labels);
	guint distinct = next_shown(labels, first_distinct_frame(listing, row, title));

	guint next = flow_frames(&flow, listing->labeler, labels, title + 1, distinct,
				 styled_width(ending));
	if (next < distinct && distinct < labels->len) {
		g_string_append(line, OMISSION);
		next = flow_frames(&flow, listing->labeler, labels, distinct, labels->len,
				   styled_width(ending));
	}
	if (next < labels->len && !g_str_has_suffix(line->str, OMISSION))
		g_string_append(line, OMISSION);
	if (remark && !flow_add(&flow, ending, 0)) {
		g_autofree char *clipped = styled_clip(line->str, width - styled_width(ending));
		g_string_printf(line, "%s%s", clipped, ending);
	}
	if (line->len >= sizeof(INDENT))
		g_ptr_array_add(lines, styled_clip(line->str, width));
}

char *stack_nearest_callers(const struct listing *listing, const struct row *row, int width)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(listing->labeler, row->node);
	const struct label *title = label_of_stack(listing->labeler, row->node);
	GString *text = g_string_new(DIM);

	for (guint i = labels_title_position(labels) + 1; (i = next_shown(labels, i)) < labels->len;
	     i++) {
		const struct label *label = label_at(labels, i);
		if (title->precedence == PRECEDENCE_APPLICATION &&
		    label->precedence < title->precedence)
			continue;
		width -= (int)strlen(" < ") + styled_width(label->name);
		if (width < 0 || !label->symbol->function)
			break;
		g_string_append_printf(text, " < %s", label->name);
	}
	return g_string_free(g_string_append(text, PLAIN), FALSE);
}
