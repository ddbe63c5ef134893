/* How Python's frames are stored and shown. */
#include <criterion/criterion.h>

#include "capture/checksum.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "report/text/look_growth.h"
#include "report/text/styled.h"
#include "service/plain_answer.h"
#include "snapshot/comparison.h"
#include "snapshot/filter.h"
#include "snapshot/free_lists.h"
#include "snapshot/pools.h"
#include "snapshot/warning.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define MIB (INT64_C(1) << 20)
#define STANDARD "/usr/lib/python3.11/"
#define PACKAGES "/usr/lib/python3/dist-packages/"
#define MALLOC(offset) "/usr/bin/python3.11+0x" #offset " < "
#define XML(offset) "/usr/lib/libxml2.so.2.9.14+0x" #offset " < "
#define LXML PACKAGES "lxml/etree.cpython-311-x86_64-linux-gnu.so+0x90 < "
#define NUMPY                                                                                      \
	PACKAGES "numpy/core/_multiarray_umath.so+0x70 < ones@" PACKAGES                           \
		 "numpy/core/numeric.py:205 < "
#define START " < /usr/bin/python3.11+0x1 < _start"
#define SERVER                                                                                     \
	"BaseServer.serve_forever@" STANDARD "socketserver.py:238 < Flask.run@" PACKAGES           \
	"flask/app.py:1188 < <module>@/srv/web.py:42" START
#define FLASK " < Flask.dispatch_request@" PACKAGES "flask/app.py:1799 < " SERVER
#define LOGIN "login@/srv/web.py:22" FLASK
#define FEED "feed@/srv/web.py:37" FLASK

static struct snapshot *snapshot;
static struct process_snapshot *process;
static struct report_options options;
static char *text;

static void setup(void)
{
	snapshot = snapshot_new();
	process = build_process(snapshot, 42, "python3");
	options = (struct report_options){ .limit = 10 };
}

static void teardown(void)
{
	g_free(text);
	snapshot_unref(snapshot);
}

TestSuite(python, .init = setup, .fini = teardown);

/* With wrapped sentences joined. */
static bool says(const char *format, const char *pattern)
{
	g_autoptr(GRegex) wrap = g_regex_new("\n  (?=\\S)", 0, 0, NULL);
	g_autofree char *report = render(format, snapshot, options);

	g_free(text);
	text = g_regex_replace_literal(wrap, report, -1, 0, " ", 0, NULL);
	return g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0);
}

#define EXPECT_IN(format, pattern)                                                                 \
	cr_expect(says(format, pattern), "no /%s/ in:\n%s", pattern, text)
#define EXPECT(pattern) EXPECT_IN("text", pattern)
#define EXPECT_NO(pattern) cr_expect_not(says("text", pattern), "/%s/ is in:\n%s", pattern, text)

static void keep(const char *frames, int64_t mib)
{
	build_stack(process, frames, held(100, mib * MIB));
}

static void grow(const char *frames, int64_t mib_per_hour)
{
	build_stack(process, frames, held(100, MIB))->trend =
		(struct trend){ VERDICT_GROWING, mib_per_hour * MIB };
}

static void set_command(const char *command)
{
	g_strfreev(process->cmdline);
	process->cmdline = g_strsplit(command, " ", 0);
}

static void replace_snapshot(struct snapshot *other)
{
	snapshot_unref(snapshot);
	snapshot = other;
}

Test(python, the_application_titles_a_row_and_the_library_follows)
{
	keep(NUMPY "embed@/srv/web.py:29" FLASK, 3);
	keep(XML(10) XML(20) LXML FEED, 2);
	keep(MALLOC(5) LOGIN, 1);

	EXPECT("^1 .* embed +web.py:29  via numpy.ones\n"
	       " +< 3 frames in flask, socketserver < <module> web.py:42$");
	EXPECT("^2 .* feed +web.py:37  via libxml2$");
	EXPECT("^3 .* login +web.py:22$");
	EXPECT_NO("python3.11|Names are missing");

	options.full_stacks = true;
	EXPECT("^3 .* python3.11\\+0x5");
	EXPECT("< Flask.dispatch_request flask/app.py:1799");
}

Test(python, names_are_neither_shortened_nor_taken_for_wrappers)
{
	static const char *const names[] = { "f.<locals>.<lambda>",
					     "<listcomp>",
					     "Session.__init__",
					     "größe",
					     "xmalloc",
					     "_start",
					     "load.part.0",
					     "parse.cold" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *frames =
			g_strdup_printf("%s@/srv/a.py:3 < main@/srv/a.py:9", names[i]);
		g_autofree char *row = g_strdup_printf("^\\d .* \\Q%s\\E +a.py:3$", names[i]);
		keep(frames, 1);
		EXPECT(row);
	}
}

Test(python, generated_and_frozen_code_is_not_the_application)
{
	keep("__init__@<string>:3 < make@/srv/a.py:5", 3);
	keep("copyto@<__array_function__ internals>:200 < fill@/srv/a.py:7", 2);
	keep("_find_and_load@<frozen importlib._bootstrap>:1178 < <module>@/srv/a.py:1", 1);

	EXPECT("^1 .* make +a.py:5$");
	EXPECT("^2 .* fill +a.py:7$");
	EXPECT("^3 .* <module> +a.py:1$");

	set_command("python3 -c ...");
	EXPECT("^1 .* __init__ +<string>:3$");
}

Test(python, the_line_that_starts_a_server_is_not_blamed_for_its_libraries)
{
	grow(MALLOC(5) "Map.bind@" PACKAGES "werkzeug/map.py:200 < " SERVER, 5);
	grow(MALLOC(5) "socket.makefile@" STANDARD "socket.py:330 < " SERVER, 3);

	EXPECT("Growing: #1 Map.bind, werkzeug/map.py:200, \\+5.0 MiB/h; #2 socket.makefile, "
	       "socket.py:330,");
}

Test(python, an_installed_application_is_the_package_that_the_command_names)
{
	keep(NUMPY "embed@/v/site-packages/my_shop/views.py:9 < Worker.handle@/v/site-packages/"
		   "gunicorn/sync.py:20 < <module>@/v/bin/gunicorn:8 in [python]",
	     1);
	EXPECT("^1 .* ones +numpy/numeric.py:205");

	set_command("/v/bin/python /v/bin/gunicorn -w 2 my_shop.wsgi:app");
	EXPECT("^1 .* embed +views.py:9  via numpy.ones$");
	set_command("/v/bin/python /v/bin/my-shop");
	EXPECT("^1 .* embed +views.py:9  via numpy.ones$");
}

Test(python, a_line_is_one_cause_with_its_constructors_and_libraries)
{
	grow(MALLOC(5) LOGIN, 4);
	grow(MALLOC(6) LOGIN, 2);
	grow(MALLOC(5) "UUID.hex@" STANDARD "uuid.py:334 < " LOGIN, 3);
	grow(MALLOC(5) "Session.__init__@/srv/web.py:15 < " LOGIN, 200);
	for (int i = 0; i < 30; i++) {
		g_autofree char *frames =
			g_strdup_printf("/usr/lib/libxml2.so.2+0x%x < " LXML FEED, i);
		grow(frames, 1);
	}

	EXPECT("Growing: #1-2 login, web.py:22, \\+209 MiB/h in 4 stacks; "
	       "#3 feed, web.py:37, \\+30 MiB/h in 30 stacks\\.");
	EXPECT("^2 +3.0 MiB +300 +\\+9.0 MiB/h +login ");
	EXPECT("^3 +30.0 MiB +3,000 +\\+30 MiB/h +feed +web.py:37  via libxml2$");
	EXPECT_NO("^4 |stacks shown");

	options.limit = 0;
	EXPECT("^34 .* feed ");
	options.full_stacks = true;
	EXPECT("Growing: #1-4 login, web.py:22, \\+209 MiB/h in 4 stacks; #5-34 feed,");
}

Test(python, a_line_that_keeps_an_object_is_named_for_what_a_helper_puts_in_it)
{
	grow(MALLOC(5) LOGIN, 4);
	grow(MALLOC(5) "describe@/srv/web.py:10 < " LOGIN, 6);

	EXPECT("Growing: #1-2 login, web.py:22, \\+10 MiB/h in 2 stacks\\.");
}

Test(python, a_helper_that_has_nearly_all_the_growth_is_named_itself)
{
	grow(MALLOC(5) LOGIN, 1);
	grow(MALLOC(5) "audit@/srv/web.py:10 < " LOGIN, 60);

	EXPECT("Growing: #1 audit, web.py:10, \\+60 MiB/h; #2 login, web.py:22,");
}

Test(python, lines_that_only_share_a_caller_are_kept_apart)
{
	for (int i = 0; i < 6; i++) {
		g_autofree char *frames =
			g_strdup_printf("/usr/bin/python3+0x%x < handle@/srv/a.py:%d < "
					"step@/srv/a.py:20 < <module>@/srv/a.py:30",
					i, 10 + i % 2);
		grow(frames, 2 - i % 2);
	}

	EXPECT("Growing: #1 handle, a.py:10, \\+6.0 MiB/h in 3 stacks; #2 handle, a.py:11,");
}

Test(python, a_row_adds_up_only_stacks_with_one_verdict_and_ranks_by_the_sum)
{
	keep(MALLOC(5) LOGIN, 4);
	keep(XML(1) FEED, 3);
	keep(XML(2) FEED, 3);
	build_stack(process, XML(3) FEED, held(1, MIB))->trend.verdict = VERDICT_STEADY;

	EXPECT("^1 +6.0 MiB +200 +- +feed ");
	EXPECT("^3 +1.0 MiB +1 +steady +feed ");
	options.limit = 1;
	EXPECT("^2 of 4 stacks shown");
}

Test(python, functions_of_one_name_are_told_apart_by_their_files)
{
	keep(NUMPY "<module>@/srv/a.py:1", 2);
	keep("<module>@/srv/b.py:1", 1);
	options.view = VIEW_FUNCTIONS;

	EXPECT(" 2.0 MiB +67% +2.0 MiB +67% +<module> +a.py");
	EXPECT(" 1.0 MiB +33% +1.0 MiB +33% +<module> +b.py");
	EXPECT_IN("json",
		  "\"language\": ?\"python\", ?\"file\": ?\"/srv/b.py\", ?\"own_bytes\": ?1048576");
}

Test(python, every_format_has_the_line)
{
	keep(MALLOC(5) "f.<locals>.<lambda>@/srv/a.py:3 < <module>@/srv/a.py:9", 1);

	EXPECT_IN("folded", "^<module> \\(a.py:9\\);f.<locals>.<lambda> "
			    "\\(a.py:3\\);python3.11\\+0x5 1048576$");
	EXPECT_IN("massif", "^ n1: 1048576 0x3: f.<locals>.<lambda> \\(a.py:3\\)");
	EXPECT_IN("json", "\"/srv/a.py\", ?\"line\": ?3,[^}]*\"language\": ?\"python\"");
	EXPECT_IN("json", "python3.11\", ?\"offset\": ?5}");
}

Test(python, a_capture_keeps_the_language)
{
	g_autofree char *bytes = NULL;
	size_t length;
	FILE *out = open_memstream(&bytes, &length);
	struct snapshot *read;
	struct error err;

	keep(NUMPY LOGIN, 1);
	g_autofree char *written = render("json", snapshot, options);
	cr_assert_eq(capture_write_stream(out, NULL, snapshot, &err), 0);
	fclose(out);
	cr_assert_eq(capture_read_bytes("it", bytes, length, &err, &read), 0, "%s", err.text);
	replace_snapshot(read);

	g_autofree char *loaded = render("json", snapshot, options);
	cr_expect_str_eq(loaded, written);
}

/* Version 0.1.0 knows only the first. */
Test(python, only_the_second_checksum_covers_the_names)
{
	struct process_snapshot *other = build_process(snapshot, 42, "python3");

	keep("login@/srv/a.py:3", 1);
	build_stack(other, "logout@/srv/a.py:3", held(100, MIB));

	struct checksums a = checksum_process(process), b = checksum_process(other);
	cr_expect_eq(a.sums[FIRST_CHECKSUM], b.sums[FIRST_CHECKSUM]);
	cr_expect_neq(a.sums[SECOND_CHECKSUM], b.sums[SECOND_CHECKSUM]);
}

Test(python, runs_are_compared_by_name_file_and_line)
{
	AUTO(snapshot_unref) struct snapshot *base = snapshot_new();
	struct process_snapshot *before = build_process(base, 41, "python3");

	build_stack(before, "f@/srv/a.py:3", held(100, MIB));
	build_stack(before, "f@/srv/a.py:4", held(100, 2 * MIB));
	keep("f@/srv/b.py:3", 7);
	keep("f@/srv/a.py:4", 2);
	keep("f@/srv/a.py:3", 4);
	replace_snapshot(snapshot_compare(snapshot, base));

	EXPECT("^1 +\\+7.0 MiB .* f +b.py:3$");
	EXPECT("^2 +\\+3.0 MiB .* f +a.py:3$");
	EXPECT_NO("a.py:4|Warning");
}

Test(python, filters_and_skipped_frames_go_by_name_and_file)
{
	g_autoptr(GRegex) flask = g_regex_new("flask/", 0, 0, NULL);
	g_autoptr(GRegex) helper = g_regex_new("^remember$", 0, 0, NULL);

	keep("remember@/srv/web.py:5 < " LOGIN, 1);
	keep("<module>@/srv/web.py:3", 2);
	options.skip_frames = helper;
	replace_snapshot(snapshot_filter(snapshot, flask, NULL));

	EXPECT("^1 .* login +web.py:22$");
	EXPECT_NO("web.py:3");
}

Test(python, arenas_yield_to_the_lines_that_touch_them)
{
	process->memory.rss_bytes = 100 * MIB;
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 600 * MIB };
	build_mapping(process, MALLOC(7) FEED, 10, 10 * MIB)->trend =
		(struct trend){ VERDICT_GROWING, 600 * MIB };
	build_touch(process, MALLOC(5) LOGIN, 6 * MIB)->trend =
		(struct trend){ VERDICT_GROWING, 360 * MIB };
	build_touch(process, MALLOC(6) LOGIN, 4 * MIB)->trend =
		(struct trend){ VERDICT_GROWING, 240 * MIB };

	EXPECT("^Growing: pages first touched by login, web.py:22, \\+600 MiB/h in 2 stacks \\(all "
	       "of it\\)\\.");
	EXPECT("^Next: those pages hold small Python objects.*--inject");
	EXPECT("^T1 +10.0 MiB +10.0 MiB +\\+600 MiB/h +login ");
}

static void grow_objects(const char *frames, int64_t mib, bool is_fresh)
{
	grow(frames, mib);

	struct stack_stats *stack =
		&g_array_index(process->stacks, struct stack_stats, process->stacks->len - 1);
	stack->min_size_bytes = stack->max_size_bytes = 64;
	stack->is_fresh = is_fresh;
}

Test(python, a_line_that_only_refills_a_free_list_is_not_growing)
{
	grow(NUMPY "embed@/srv/web.py:29" FLASK, 1000);
	grow(MALLOC(5) NUMPY "embed@/srv/web.py:29" FLASK, 1);
	grow(MALLOC(5) NUMPY "thumb@/srv/web.py:33" FLASK, 1);
	grow_objects(MALLOC(5) LOGIN, 1, true);
	free_lists_withdraw_growth(process);

	EXPECT("^Growing: #1 embed, web.py:29, \\S+ MiB/h in 2 stacks; #2 login, web.py:22, \\+1.0 "
	       "MiB/h\\.");
	EXPECT("^No verdict yet on #3 thumb, web.py:33: blocks like its own grow");
}

Test(python, objects_from_a_free_list_grow_only_under_a_line_that_surely_does)
{
	grow_objects(MALLOC(5) "innocent@/srv/web.py:4" FLASK, 400, false);
	grow_objects(MALLOC(6) LOGIN, 30, true);
	grow_objects(MALLOC(5) "UUID.__init__@" STANDARD "uuid.py:171 < " LOGIN, 20, false);
	grow_objects(XML(1) FEED, 10, false);
	free_lists_withdraw_growth(process);

	EXPECT("^Growing: #1 login, web.py:22, \\+50 MiB/h in 2 stacks; #2 feed, ");
	EXPECT("^No verdict yet on #3 innocent, web.py:4: Python reuses such objects");
	cr_expect_str_eq(doubt_name(process_stack(process, 0)->doubt), "free_list");
}

Test(python, a_line_that_is_named_as_growing_is_not_also_in_doubt)
{
	grow(XML(1) FEED, 10);
	keep(XML(2) FEED, 1);

	EXPECT_NO("No verdict");
	EXPECT("^Growing: #1 feed, web.py:37, \\+10 MiB/h or more\\.");
}

Test(python, the_journal_has_the_line_and_no_libraries_among_its_callers)
{
	grow(XML(1) LXML FEED, 10);

	struct plain_answer *plain = plain_answer_new(process);
	text = plain_answer_place(plain, cause_at(plain->answer->causes, 0));
	cr_expect_str_eq(text, "allocated in feed web.py:37 via libxml2 < <module> web.py:42");
	plain_answer_free(plain);
}

Test(python, what_a_line_allocates_explains_only_as_much_of_its_touches)
{
	static const char *const touchers[] = { MALLOC(1) LOGIN, MALLOC(2) LOGIN, MALLOC(3) LOGIN };

	process->memory.rss_bytes = 100 * MIB;
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 300 * MIB };
	grow(LOGIN, 100);
	for (size_t i = 0; i < G_N_ELEMENTS(touchers); i++)
		build_touch(process, touchers[i], MIB)->trend =
			(struct trend){ VERDICT_GROWING, 100 * MIB };

	EXPECT("^Growing: pages first touched by login, web.py:22, \\+200 MiB/h in 2 stacks");
}

Test(python, arenas_are_no_cause_even_where_an_extension_needed_them)
{
	process->memory.rss_bytes = 100 * MIB;
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 600 * MIB };
	WARN(process->warnings, WARNING_SMALL_OBJECTS);
	build_mapping(process, "/lib/libc.so.6+0x1 < " MALLOC(7) LXML FEED, 10, 10 * MIB)->trend =
		(struct trend){ VERDICT_GROWING, 600 * MIB };
	EXPECT_NO("mappings from");

	g_array_append_val(made_look(process)->arenas,
			   ((struct arena_stats){ .allocator = PYMALLOC_NAME }));
	build_touch(process, MALLOC(5) LOGIN, 10 * MIB)->trend =
		(struct trend){ VERDICT_GROWING, 600 * MIB };
	EXPECT_NO("mappings from|touched by login");

	build_mapping(process, "/lib/libc.so.6+0x1 < " LXML FEED, 10, 10 * MIB)->trend =
		(struct trend){ VERDICT_GROWING, 600 * MIB };
	pools_withdraw_mappings(process);
	cr_expect_eq(process->mappings->len, 1);
	EXPECT("mappings from feed");
}

Test(python, a_string_that_an_embedding_program_runs_is_the_application)
{
	keep("__init__@<string>:3 < make_record < main", 1);
	EXPECT("^1 .* make_record");

	keep("fill@<string>:2 < <module>@<string>:5 < PyRun_SimpleStringFlags < main", 2);
	EXPECT("^1 .* fill +<string>:2$");
}

Test(python, a_function_of_cython_has_the_name_that_it_was_given)
{
	keep("__pyx_pw_6gevent_17_gevent_cgreenlet_8Greenlet_43run < main", 4);
	keep("__pyx_f_7aiohttp_12_http_parser_cb_on_url < main", 3);
	keep("__pyx_pw_4fast_3get_row < main", 2);
	keep("__pyx_f_99short < main", 1);

	EXPECT("^1 .* gevent.Greenlet.run");
	EXPECT("^2 .* aiohttp._http_parser.cb_on_url");
	EXPECT("^3 .* fast.get_row");
	EXPECT("^4 .* __pyx_f_99short");
}

static void gain(struct look *look, const char *type, const char *holder, int64_t mib)
{
	struct holding *holding = made_holding(look, type, holder, 100, mib * MIB);

	holding->growth.grown_bytes = mib * MIB;
	look_type(look, holding->type)->kind = TYPE_PYTHON;
	look_type(look, holding->type)->growth.grown_bytes = mib * MIB;

	struct growth *whole = &look_holder(look, holding->holder)->growth;
	whole->grown_bytes = MAX(whole->grown_bytes, 0) + mib * MIB;
}

static bool tells_growth(const char *words)
{
	g_free(text);
	text = look_finding_growth(process, false, 200);
	return text && strstr(text, words);
}

Test(python, a_holder_s_gain_goes_by_the_application_s_class_or_else_the_largest_type)
{
	const char *holder = "django.core.cache.backends.locmem._caches";
	struct look *look = made_look(process);

	gain(look, "bytes", holder, 60);
	gain(look, "builtin_function_or_method", holder, 10);
	gain(look, "collections.OrderedDict", holder, 10);
	cr_expect(tells_growth("bytes"), "%s", text);
	cr_expect(tells_growth("..core.cache.backends.locmem._caches"), "%s", text);

	gain(look, "Order", holder, 10);
	cr_expect(tells_growth("Order" PLAIN), "%s", text);
}

Test(python, the_line_that_fills_a_growing_holder_is_named)
{
	struct look *look = made_look(process);
	process->memory.rss_bytes = 100 * MIB;
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 600 * MIB };
	look->looks = 3;
	keep(MALLOC(5) LOGIN, 1);
	gain(look, "dict", "web.SESSIONS", 10);
	EXPECT_NO("filled by");

	look_holding(look, 0)->probable_node = process_stack(process, 0)->node;
	EXPECT("^web.SESSIONS is probably filled by login, web.py:22\\.");
}
