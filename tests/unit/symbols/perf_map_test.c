#include <sys/time.h>

#include "base/clock.h"
#include "base/log.h"
#include "support/deadline.h"
#include "support/scratch_root.h"
#include "symbols/perf_map.h"

#define MAP_PATH "/tmp/perf-7.map"

static struct scratch_root *root;
static struct perf_map *map;

static void set_up(void)
{
	set_deadline();
	root = scratch_root_new();
	map = perf_map_new(root->fd, 7, 1000 * NS_PER_S, NULL);
}

static void tear_down(void)
{
	perf_map_free(map);
	scratch_root_free(root);
}

TestSuite(perf_map, .init = set_up, .fini = tear_down);

/* Writes in place, and moves the file's time on, as the kernel's coarse clock may not have. */
static bool write_and_refresh(int flag, const char *text)
{
	static time_t now = 2000;
	g_autofree char *path = scratch_path(root, MAP_PATH);
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flag, 0600);

	cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
	now++;
	cr_assert_eq(futimens(fd, (struct timespec[]){ { .tv_sec = now }, { .tv_sec = now } }), 0);
	return perf_map_refresh(map);
}

static const char *name_at(uint64_t address)
{
	uint32_t number = perf_map_find(map, address);
	return number ? perf_map_name(map, number) : "";
}

Test(perf_map, lines_are_read_as_they_are_finished)
{
	cr_expect_not(perf_map_refresh(map));
	cr_expect_not(write_and_refresh(O_APPEND, "1000 10 JS:*first /app.js:1\n2000 10 sec"));
	cr_expect_str_eq(name_at(0xfff), "");
	cr_expect_str_eq(name_at(0x100f), "JS:*first /app.js:1");
	cr_expect_str_eq(name_at(0x1010), "");
	cr_expect_str_eq(name_at(0x2000), "");

	cr_expect_not(write_and_refresh(O_APPEND, "ond\n3000 10 second\n"));
	cr_expect_str_eq(name_at(0x2000), "second");
	cr_expect_eq(perf_map_find(map, 0x2000), perf_map_find(map, 0x3000));
}

Test(perf_map, files_as_people_save_them_read_like_clean_ones)
{
	write_and_refresh(O_APPEND,
			  "\xef\xbb\xbf"
			  "1000 10 first\r\n\r\n\n  0x00002A00\t0X1f  int A.b(long) \r\n");
	cr_expect_str_eq(name_at(0x1000), "first");
	cr_expect_str_eq(name_at(0x2a1e), "int A.b(long)");
}

Test(perf_map, malformed_lines_are_skipped)
{
	write_and_refresh(O_APPEND, "1000 10 good\n1000 10\n1000 10 \n1000 0 empty\n1000 -1 minus\n"
				    "1000 10x glued\n1000 ffffffffffffffff wraps\nwords only\n"
				    "0 10000000000000000 overflows\n1000\n2000 10 last\n");
	cr_expect_str_eq(name_at(0x1000), "good");
	cr_expect_str_eq(name_at(0x1010), "");
	cr_expect_str_eq(name_at(0x2000), "last");
}

Test(perf_map, long_names_are_cut_and_endless_lines_skipped)
{
	g_autofree char *filler = g_strnfill(200000, ' ');
	g_autofree char *name = g_strnfill(5000, 'x');
	g_autofree char *text =
		g_strdup_printf("1000 10 %s\n%s2000 10 tail\n3000 10 next\n", name, filler);

	write_and_refresh(O_APPEND, text);
	cr_expect_eq(strlen(name_at(0x1000)), 1024);
	cr_expect_str_eq(name_at(0x2000), "");
	cr_expect_str_eq(name_at(0x3000), "next");
}

Test(perf_map, only_a_new_name_for_an_address_that_was_named_is_a_change)
{
	write_and_refresh(O_APPEND, "1000 100 old\n");
	const char *old = name_at(0x1080);

	cr_expect_not(write_and_refresh(O_APPEND, "1000 10 unseen\n1080 10 old\n"));
	cr_expect(write_and_refresh(O_APPEND, "1070 20 new\n"));
	cr_expect_not(perf_map_refresh(map));
	cr_expect_str_eq(name_at(0x1080), "new");
	cr_expect_str_eq(name_at(0x1090), "old");
	cr_expect_str_eq(old, "old");
}

Test(perf_map, a_rewritten_or_replaced_file_is_read_afresh)
{
	write_and_refresh(O_APPEND, "1000 10 one\n2000 10 two\n");
	cr_expect_str_eq(name_at(0x1000), "one");

	cr_expect(write_and_refresh(O_TRUNC, "1000 10 ONE\n2000 10 two\n"));
	cr_expect_not(write_and_refresh(O_TRUNC, "3000 10 three\n1000 10 ONE\n4000 10 four\n"));
	cr_expect_str_eq(name_at(0x2000), "");
	cr_expect_str_eq(name_at(0x3000), "three");

	scratch_write(root, MAP_PATH, "1000 10 replaced\n", -1);
	cr_expect(perf_map_refresh(map));
	cr_expect_str_eq(name_at(0x1000), "replaced");
}

Test(perf_map, a_name_that_returns_after_half_a_rewrite_is_a_change)
{
	write_and_refresh(O_APPEND, "1000 10 one\n2000 10 two\n");
	cr_expect_str_eq(name_at(0x2000), "two");

	cr_expect(write_and_refresh(O_TRUNC, "1000 10 one\n"));
	cr_expect(write_and_refresh(O_APPEND, "2000 10 two\n"));
}

Test(perf_map, a_dead_processs_file_and_a_fifo_are_ignored)
{
	g_autofree char *path = scratch_path(root, MAP_PATH);
	scratch_fifo(root, MAP_PATH);
	cr_expect_not(perf_map_refresh(map));

	scratch_write(root, MAP_PATH, "1000 10 stale\n", -1);
	cr_assert_eq(utimes(path, (struct timeval[]){ { .tv_sec = 999 }, { .tv_sec = 999 } }), 0);
	perf_map_refresh(map);
	cr_expect_str_eq(name_at(0x1000), "");
}

static void keep_notice(const char *line, void *notices)
{
	g_string_append_printf(notices, "%s\n", line);
}

Test(perf_map, a_file_past_the_limit_is_refused_with_one_notice)
{
	g_autoptr(GString) notices = g_string_new(NULL);
	g_autofree char *path = scratch_path(root, MAP_PATH);
	log_divert(keep_notice, notices);
	write_and_refresh(O_APPEND, "1000 10 one\n");
	cr_expect_str_eq(name_at(0x1000), "one");

	cr_assert_eq(truncate(path, (256 << 20) + 1), 0);
	cr_expect(perf_map_refresh(map));
	cr_expect_not(write_and_refresh(O_APPEND, "\n1000 10 two\n"));
	cr_expect_str_eq(name_at(0x1000), "");
	cr_expect(g_regex_match_simple("\\A.*limit of 256 MiB.*\\n\\z", notices->str, 0, 0));
}

Test(perf_map, a_file_that_outgrows_the_quota_is_refused_with_one_notice)
{
	static struct quota quota = { .limit_bytes = 4096 };
	g_autoptr(GString) notices = g_string_new(NULL);
	g_autoptr(GString) many = g_string_new(NULL);
	log_divert(keep_notice, notices);
	perf_map_free(map);
	map = perf_map_new(root->fd, 7, 1000 * NS_PER_S, &quota);
	write_and_refresh(O_APPEND, "1000 10 one\n");
	cr_expect_str_eq(name_at(0x1000), "one");

	for (unsigned i = 0; i < 100; i++)
		g_string_append_printf(many, "%x 10 other\n", 0x2000 + 16 * i);
	cr_expect(write_and_refresh(O_APPEND, many->str));
	cr_expect_str_eq(name_at(0x1000), "");
	cr_expect(g_regex_match_simple("\\A.*does not fit in memory.*\\n\\z", notices->str, 0, 0));
	perf_map_free(MOVE(map));
	cr_expect_eq(quota.used_bytes, 0);
}
