#include "report/text/look_names.h"

#include "report/look_facts.h"
#include "report/text/styled.h"

#define STEP_WIDTH 32
#define TEMPLATE_STEP_WIDTH 20 /* the next step says what a container holds */
#define STEP " -> "
#define OMISSION "..." STEP

char *name_of_type(const struct look *look, uint32_t type, int width)
{
	return short_type(look_type(look, type)->name, width);
}

/* Of a Python variable's name, the packages go first. A C compiler's suffix ends in a number. */
static char *short_holder(const char *name, int width)
{
	const char *tail = name;

	if (!g_regex_match_simple("^\\w+(\\.[^\\W\\d]\\w*)+( and others)?$", name, G_REGEX_RAW, 0))
		return short_type(name, width);
	while (styled_width(tail) + (tail > name ? 2 : 0) > width && strchr(tail, '.'))
		tail = strchr(tail, '.') + 1;

	g_autofree char *marked = g_strconcat(tail > name ? ".." : "", tail, NULL);
	return short_type(marked, width);
}

char *name_of_holder(const struct look *look, uint32_t holder, int width)
{
	if (holder == NO_HOLDER)
		return styled_clip("-", width);
	if (!look_is_held(look, holder))
		return styled_clip(look->is_judged ? "nothing" : "no pointer found", width);

	const char *name = look_holder(look, holder)->name;
	size_t first_length = strcspn(name, ",<(");
	if (!look_holder(look, holder)->is_several || name[first_length] != ',' ||
	    styled_width(name) <= width)
		return short_holder(name, width);

	/* One whole name tells more than a cut list. */
	g_autofree char *fewer = g_strdup_printf("%.*s and others", (int)first_length, name);
	return short_holder(fewer, width);
}

char *name_of_holder_node(const struct look *look, const struct holder_node *node, int width)
{
	if (node->type != NO_TYPE)
		return name_of_type(look, node->type, width);
	if (look->is_judged && !look_is_held(look, node->holder))
		return styled_clip("unreachable", width);
	return name_of_holder(look, node->holder, width);
}

char *path_to_branch(const struct look *look, uint32_t branch, int width)
{
	const struct branch *step = look_branch(look, branch);
	int room = width - (step->parent == NO_BRANCH ? 0 : (int)strlen(OMISSION));
	g_autofree char *last = name_of_type(look, step->type, room);
	GString *path = g_string_new(last);

	while (step->parent != NO_BRANCH) {
		step = look_branch(look, step->parent);
		bool is_template = strchr(look_type(look, step->type)->name, '<');
		g_autofree char *name = name_of_type(
			look, step->type, is_template ? TEMPLATE_STEP_WIDTH : STEP_WIDTH);
		if (styled_width(name) + (int)strlen(STEP) + styled_width(path->str) >
		    (step->parent == NO_BRANCH ? width : room))
			return g_string_free(g_string_prepend(path, OMISSION), FALSE);
		g_string_prepend(g_string_prepend(path, STEP), name);
	}
	return g_string_free(path, FALSE);
}

const char *type_kind_phrase(enum type_kind kind)
{
	switch (kind) {
	case TYPE_CLASS:
		return "class or struct";
	case TYPE_CONTAINER:
		return "part of a container";
	case TYPE_PYTHON:
		return "Python object";
	case TYPE_TEXT:
		return "text";
	default:
		return "known only by size";
	}
}
