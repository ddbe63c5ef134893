/* The table of the host's processes and the list that shows it, on a made clock. */
#include <criterion/criterion.h>

#include "base/clock.h"
#include "report/text/styled.h"
#include "top/host/host_text.h"

#define MIB ((int64_t)1 << 20)

static struct host_table *table;
static struct host_list *list;
static GArray *readings;
static uint64_t now_ns;

static void set_up(void)
{
	table = host_table_new();
	list = host_list_new();
	readings = ARRAY_OF(struct host_reading);
}

static void tear_down(void)
{
	host_table_free(table);
	host_list_free(list);
	g_array_unref(readings);
}

TestSuite(host, .init = set_up, .fini = tear_down);

static struct host_reading *see(uint32_t pid, const char *comm, int64_t anon_bytes)
{
	struct host_reading reading = {
		.stat.identity = { pid, 1 },
		.memory = { .resident_bytes = anon_bytes, .anon_bytes = anon_bytes },
	};

	g_strlcpy(reading.stat.comm, comm, sizeof(reading.stat.comm));
	g_array_append_val(readings, reading);
	return &g_array_index(readings, struct host_reading, readings->len - 1);
}

/* Those that were seen since the last time are all that the host has, a second later. */
static void tick(void)
{
	now_ns += NS_PER_S;
	host_table_update(table, readings, now_ns);
	g_array_set_size(readings, 0);
	host_list_set_rows(list, host_table_rows(table));
}

static const struct host_row *shown(guint position)
{
	cr_assert_lt(position, list->shown->len);
	return list->shown->pdata[position];
}

Test(host, only_a_lasting_rise_has_a_rate)
{
	for (int64_t second = 0; second < 120; second++) {
		see(1, "step", (second < 70 ? 500 : 900) * MIB);
		see(2, "warms up", MIN(second, 2) * 100 * MIB);
		see(3, "reads files", MIB)->memory.resident_bytes += second * MIB;
		see(4, "swapped in", second * MIB)->memory.swap_bytes = (200 - second) * MIB;
		see(5, "into swap", MIB)->memory.swap_bytes = second * 2 * MIB;
		see(6, "shares", MIB)->memory.shared_bytes = second * MIB;
		tick();

		for (guint i = 0; i < list->shown->len; i++) {
			bool grows = shown(i)->identity.pid >= 5;
			bool has_rate = host_row_figure(shown(i), HOST_GROWTH);
			cr_assert(!has_rate || (grows && second >= 3), "%s", shown(i)->name);
			cr_assert(has_rate || !grows || second < 12, "%s", shown(i)->name);
		}
	}
	cr_expect_str_eq(shown(0)->name, "into swap");
	cr_expect_str_eq(shown(2)->name, "step");
	cr_expect_float_eq((double)shown(1)->trend.bytes_per_hour / MIB, 3600, 100);
}

Test(host, a_process_with_a_reused_pid_gets_neither_the_history_nor_the_selection)
{
	for (int64_t second = 0; second < 20; second++) {
		see(7, "old", second * MIB);
		tick();
	}
	cr_assert_gt(host_row_figure(shown(0), HOST_GROWTH), 0);

	see(7, "new", 21 * MIB)->stat.identity.start_ticks++;
	tick();
	cr_expect_str_eq(shown(0)->name, "new");
	cr_expect_eq(shown(0)->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(shown(0)->change_bytes, 0);
	cr_expect_str_eq(host_list_selected(list)->name, "old");
	cr_expect(host_list_selected(list)->has_ended);

	host_list_move(list, -1);
	see(7, "new", 21 * MIB)->stat.identity.start_ticks++;
	tick();
	cr_expect_eq(list->shown->len, 1);
}

Test(host, a_search_takes_text_as_it_is_and_prefers_the_whole_pid)
{
	see(120, "a.c", 3 * MIB);
	see(12, "abc", MIB);
	see(13, "\303\211T\303\211", 2 * MIB);
	tick();

	host_list_search(list, "A.");
	cr_expect_eq(list->shown->len, 1);
	host_list_search(list, "\303\251t");
	cr_expect_eq(shown(0)->identity.pid, 13);
	host_list_search(list, "(");
	cr_expect_null(host_list_selected(list));
	host_list_search(list, "12");
	cr_expect_eq(list->shown->len, 2);
	host_list_search(list, "");
	cr_expect_eq(list->shown->len, 3);
	cr_expect_eq(host_list_selected(list)->identity.pid, 12);
}

static guint questions_after(const char *comm, int64_t anon_bytes)
{
	see(1, comm, anon_bytes);
	tick();
	g_autoptr(GArray) questions = host_table_take_questions(table);
	return questions->len;
}

Test(host, a_command_line_is_read_again_only_if_it_may_have_changed)
{
	cr_expect_eq(questions_after("sh", MIB), 1);
	cr_expect_eq(questions_after("server", MIB), 0, "the first reader is stuck");
	host_table_answer(table, shown(0)->identity, "root", "sh");
	cr_expect_eq(questions_after("server", MIB), 1);
	host_table_answer(table, shown(0)->identity, "root", "/opt/server -c /etc/x");

	for (int second = 0; second < 60; second++)
		cr_expect_eq(questions_after("server", MIB), 0);
	cr_expect_str_eq(host_row_short_command(shown(0)), "server -c /etc/x");
	cr_expect_eq(questions_after("server", 2 * MIB), 1);
}

Test(host, no_figure_is_cut_whatever_its_size)
{
	for (uint32_t i = 0; i < 2000; i++)
		see(4194304 - i, "p", (int64_t)(i % 1100 + 1) << i % 37);
	see(1, "p", 100 * MIB - 1024);
	tick();

	g_autoptr(GPtrArray) lines = lines_new();
	host_text_table(lines, list, 0, SIZE_MAX, 80);
	cr_assert_eq(lines->len, 2002);
	for (guint i = 1; i < lines->len; i++) {
		cr_assert_null(strstr(lines->pdata[i], "..."), "%s", (char *)lines->pdata[i]);
		cr_assert_eq(styled_width(lines->pdata[i]), styled_width(lines->pdata[1]));
	}
}
