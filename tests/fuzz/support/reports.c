#include "support/reports.h"

#include <jansson.h>

#include "report/metric.h"
#include "snapshot/comparison.h"
#include "snapshot/difference.h"
#include "snapshot/figures.h"
#include "support/fuzz.h"

static const char *const other_formats[] = {
	"json", "folded", "massif", "pprof", "html", "capture"
};
_Static_assert(REPORT_VARIANTS == VIEW_COUNT + G_N_ELEMENTS(other_formats), "one for each");

static void check_for_terminal(const char *text)
{
	g_assert_true(g_utf8_validate(text, -1, NULL));
	for (const char *c = text; *c; c = g_utf8_next_char(c))
		g_assert_true(*c == '\n' || !g_unichar_iscntrl(g_utf8_get_char(c)));
}

static void check_json(const char *text)
{
	json_error_t error;
	json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, &error);

	if (!document)
		g_error("%s in:\n%s", error.text, text);
	json_decref(document);
}

/* NULL if the format cannot hold it, as Massif's cannot a difference. */
static char *written(const char *name, const struct snapshot *snapshot,
		     struct report_options options)
{
	const struct report_format *format;
	struct error err;
	g_autofree char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	g_assert_cmpint(report_format_by_name(name, &err, &format), ==, 0);
	int rc = format->write(out, snapshot, &options, &err);
	fclose(out);
	if (rc < 0)
		check_refusal(rc, &err);
	return rc < 0 ? NULL : MOVE(text);
}

void check_report(struct snapshot *snapshot, struct snapshot *earlier, uint16_t variant)
{
	unsigned form = variant % REPORT_VARIANTS;
	unsigned metric = variant / REPORT_VARIANTS % metric_count();
	unsigned subtraction = variant / REPORT_VARIANTS / metric_count() % 3;
	const char *format = form < VIEW_COUNT ? "text" : other_formats[form - VIEW_COUNT];
	g_autoptr(GPtrArray) history = g_ptr_array_new();
	AUTO(snapshot_unref) struct snapshot *difference = NULL;

	if (!subtraction)
		g_ptr_array_add(history, earlier);
	else if (!snapshot_is_difference(snapshot) && !snapshot_is_difference(earlier))
		difference =
			(subtraction == 1 ? snapshot_since : snapshot_compare)(snapshot, earlier);

	g_autofree char *text = written(format, difference ?: snapshot,
					(struct report_options){ metric, form % VIEW_COUNT,
								 .limit = 10, .history = history });
	if (!text)
		return;
	if (strcmp(format, "json") == 0)
		check_json(text);
	else if (form < VIEW_COUNT || strcmp(format, "folded") == 0 ||
		 strcmp(format, "massif") == 0)
		check_for_terminal(text);
}
