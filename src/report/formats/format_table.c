#include "report/formats/format_table.h"

#include <errno.h>

#include "base/atomic_file.h"
#include "capture/writer.h"
#include "report/choices.h"
#include "report/formats/text.h"
#include "report/formats/writers.h"
#include "report/html/html.h"

static int capture_write(FILE *out, const struct snapshot *snapshot,
			 const struct report_options *options, struct error *err)
{
	return capture_write_stream(out, options->history, snapshot, err);
}

static int refuse_log(FILE *out G_GNUC_UNUSED, const struct snapshot *snapshot G_GNUC_UNUSED,
		      const struct report_options *options G_GNUC_UNUSED, struct error *err)
{
	return error_set(err, -EINVAL,
			 "an event log cannot be made from a snapshot; give -o FILE.syscap when "
			 "recording");
}

static const struct report_format formats[] = {
	{ "text", { ".txt" }, .write = text_report_write },
	{ "json", { ".json" }, .write = json_report_write },
	{ "capture", { ".hw" }, .write = capture_write, .wants_history = true, .is_binary = true },
	{ "pprof", { ".pb.gz", ".pprof" }, .write = pprof_report_write, .is_binary = true },
	{ "folded", { ".folded" }, .write = folded_report_write },
	{ "html", { ".html" }, .write = html_report_write, .wants_history = true },
	{ "sysprof", { ".syscap" }, .write = refuse_log, .is_binary = true },
	{ "massif", { ".massif" }, .write = massif_report_write, .wants_history = true },
};

static const char *format_name(unsigned index)
{
	return index < G_N_ELEMENTS(formats) ? formats[index].name : NULL;
}

int report_format_by_name(const char *name, struct error *err, const struct report_format **out)
{
	unsigned index;
	int rc = choices_find(format_name, "format", name, err, &index);

	if (rc == 0)
		*out = &formats[index];
	return rc;
}

/* Counts through the endings of all formats. */
static const char *format_ending(unsigned index)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		for (const char *const *ending = formats[i].endings; *ending; ending++) {
			if (index-- == 0)
				return *ending;
		}
	}
	return NULL;
}

int report_format_by_path(const char *path, struct error *err, const struct report_format **out)
{
	g_autofree char *lower = g_ascii_strdown(path, -1);

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		for (const char *const *ending = formats[i].endings; *ending; ending++) {
			if (g_str_has_suffix(lower, *ending)) {
				*out = &formats[i];
				return 0;
			}
		}
	}
	g_autofree char *list = choices_list(format_ending, "");
	return error_set(err, -EINVAL, "the name '%s' does not tell a format; end it in %s", path,
			 list);
}

int report_write_file(const char *path, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err)
{
	const struct report_format *format;
	AUTO(atomic_file_discard) struct atomic_file *output = NULL;
	struct report_options whole = *options;

	whole.limit = 0;
	whole.color = whole.shows_peeks = false;
	int rc = report_format_by_path(path, err, &format);
	if (rc == 0)
		rc = atomic_file_begin(path, err, &output);
	if (rc == 0)
		rc = format->write(output->file, snapshot, &whole, err);
	return rc < 0 ? rc : atomic_file_publish(output, err);
}
