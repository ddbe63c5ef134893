#include <criterion/criterion.h>

#include "snapshot/figures.h"
#include "snapshot/filter.h"
#include "support/snapshot_builder.h"

static GRegex *compile(const char *pattern)
{
	return pattern ? g_regex_new(pattern, G_REGEX_RAW, 0, NULL) : NULL;
}

/* Each stack holds a different power of two, so the sum tells which were kept. */
static int64_t kept_bytes(const char *focus_pattern, const char *ignore_pattern)
{
	AUTO(snapshot_unref) struct snapshot *all = snapshot_new();
	struct process_snapshot *process = build_process(all, 1, "svc");
	build_stack(process, "put@cache.c:9 < handle < main", held(1, 1));
	build_stack(process, "inner@x.h:1 | outer@x.c:2 < handle < main", held(1, 2));
	build_stack(process, "/lib/libssl.so+0x10 < bad\xff < main", held(1, 4));
	build_stack(process, "", held(1, 8));

	g_autoptr(GRegex) focus = compile(focus_pattern);
	g_autoptr(GRegex) ignore = compile(ignore_pattern);
	AUTO(snapshot_unref) struct snapshot *filtered = snapshot_filter(all, focus, ignore);
	const struct process_snapshot *kept = snapshot_process(filtered, 0);

	cr_expect_eq(kept->totals.live_bytes, 15);
	cr_expect_eq(kept->warnings->len, focus || ignore);
	cr_expect_eq(process->warnings->len, 0);
	return process_tally(kept).usage.live_bytes;
}

Test(filter, any_frame_matches_by_function_file_or_module)
{
	cr_expect_eq(kept_bytes("^handle$", NULL), 3);
	cr_expect_eq(kept_bytes("outer", NULL), 2);
	cr_expect_eq(kept_bytes("cache\\.c", NULL), 1);
	cr_expect_eq(kept_bytes("libssl", NULL), 4);
	cr_expect_eq(kept_bytes("bad.$", NULL), 4);
	cr_expect_eq(kept_bytes("absent", NULL), 0);
}

Test(filter, ignore_wins_and_leaves_unknown_stacks)
{
	cr_expect_eq(kept_bytes(NULL, "main"), 8);
	cr_expect_eq(kept_bytes("handle", "put"), 2);
	cr_expect_eq(kept_bytes(NULL, NULL), 15);
}
