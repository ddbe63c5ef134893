/* Core files. Whatever opens must keep the promises of a memory view. */
#include "core/core_file.h"

#include "base/page.h"
#include "support/fuzz.h"
#include "support/made_core.h"

static void check_spans(const GArray *spans, const GArray *regions)
{
	uint64_t end = 0;

	FOR_EACH(const struct span, span, spans) {
		const struct map_entry *region = spans_find(regions, span->start);
		g_assert_true(span->start >= end && span->end > span->start);
		g_assert_true(region && span->end <= region->end);
		g_assert_cmpuint((span->start | span->end) % page_bytes(), ==, 0);
		end = span->end;
	}
}

static void check_regions(const struct memory_view *memory)
{
	uint64_t end = 0;

	FOR_EACH(const struct map_entry, region, memory->regions) {
		g_assert_true(region->start >= end && region->end > region->start);
		g_assert_true(region->path || !region->is_file);
		end = region->end;
		if (region->is_code) {
			AUTO(close) int fd = memory_view_open_file(memory, region);
		}
	}
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	g_autofree char *root = g_strdup(scratch_path("."));
	AUTO(core_close) struct core_file *core = NULL;
	struct error err;

	int rc = core_open(scratch_write("core", data, size), root, NULL, &err, &core);
	if (rc < 0) {
		check_refusal(rc, &err);
		return false;
	}
	check_regions(core->memory);
	check_spans(core->memory->runs, core->memory->regions);
	check_spans(core->memory->resident, core->memory->regions);
	FOR_EACH(const struct span, run, core->memory->runs)
		g_assert_true(memory_view_buffer(core->memory, run->start, run->end));
	g_assert_true(core->comm && core->cmdline);
	g_assert_cmpuint(core->cut_bytes + core->omitted_bytes + core->blank_bytes, <, INT64_MAX);
	return true;
}

void fuzz_seeds(void)
{
	g_autoptr(GByteArray) program = made_program_page(1);

	scratch_write("svc", program->data, program->len);
	for (int is_gcore = 0; is_gcore < 2; is_gcore++) {
		g_autoptr(GByteArray) whole = made_core((struct made_core){ .is_gcore = is_gcore });
		seed(whole->data, whole->len);
		/* In the kernel's, what is left is nearly all headers and notes. */
		seed(whole->data, 2 * page_bytes());
	}
}
