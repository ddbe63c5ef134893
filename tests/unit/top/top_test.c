#include <criterion/criterion.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/console.h"
#include "support/deadline.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"
#include "top/actions.h"
#include "top/graph.h"
#include "top/top.h"

/* A run in which stacks and processes come and go from one snapshot to the next. */
struct replay {
	struct source source;
	int taken;
	int last; /* it ends with this one */
};

static int take_snapshot(struct source *source, struct error *err G_GNUC_UNUSED,
			 struct snapshot **out)
{
	struct replay *replay = (struct replay *)source;
	int step = ++replay->taken;

	*out = snapshot_new();
	for (int pid = 1; pid <= MIN(step - 1, 3); pid++) {
		struct process_snapshot *process = build_process(*out, pid, "svc\033[2J\u754c");
		process->duration_ns = step * NS_PER_S;
		for (int i = 0; i < step % 30; i++) {
			g_autofree char *frames = g_strdup_printf(
				"xmalloc < f%d@a.c:1 < /lib/\u754c.so+0x%x < g%d < main", i, i % 5,
				i % 3);
			struct stack_stats *stack =
				build_stack(process, frames, held(i, (i * step) % 17));
			stack->end = i % 3;
			if (i % 4)
				stack->trend = (struct trend){ VERDICT_GROWING, 100 + i };
			build_mapping(process, frames, 1, i);
			build_thread(process, (struct thread_stats){ i, "worker", i, i, i });
			g_array_append_vals(process->timeline,
					    &(struct timeline_point){ i, i * step, 0 }, 1);
			process->size_classes[i] = (struct size_class){ i, step % 3 };
		}
		if (pid > 1 && step % 7)
			made_sample_look(process);
		if (pid == 3)
			process->coverage.collection = NOT_COLLECTED;
	}
	if (step == replay->last - 1)
		eventfd_write(source->ended_fd, 1);
	return 0;
}

static struct replay replay_new(int last)
{
	return (struct replay){ { .snapshot = take_snapshot, .ended_fd = eventfd(0, 0) }, 0, last };
}

struct login {
	int master;
	int quit_fd;
	GString *seen;
};

static void watch_screen(struct login *user, int timeout_ms)
{
	char bytes[4096];

	while (poll(&(struct pollfd){ user->master, POLLIN, 0 }, 1, timeout_ms) > 0) {
		ssize_t count = read(user->master, bytes, sizeof(bytes));
		g_string_append_len(user->seen, bytes, MAX(count, 0));
		if (count < (ssize_t)sizeof(bytes) / 2)
			break;
	}
}

static void *press_keys_at_random(void *data)
{
	static const char *const keys[] = { "\r",      "\033OA", "\033OB",  "\033OC", "\033OD",
					    "\033[6~", "\033OF", "\177",    "\t",     "1",
					    "2",       "3",	 "3",	    "4",      "5",
					    "6",       "7",	 "s",	    "o",      "f",
					    "[",       "]",	 "p",	    "m",      "i",
					    "?",       "/f1\r",	 "/\025\r", "M",      "Y",
					    "H",       "H",	 "/std\r" };
	struct login *user = data;
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	while (!strstr(user->seen->str, "svc"))
		watch_screen(user, -1);
	for (int i = 0; i < 800; i++) {
		const char *key = keys[g_rand_int_range(random, 0, G_N_ELEMENTS(keys))];
		if (write(user->master, key, strlen(key)) < 0)
			break;
		if (i % 20 == 19) {
			struct winsize size = { g_rand_int_range(random, 1, 30),
						g_rand_int_range(random, 1, 100), 0, 0 };
			ioctl(user->master, TIOCSWINSZ, &size);
			kill(getpid(), SIGWINCH);
		}
		watch_screen(user, 5);
	}
	eventfd_write(user->quit_fd, 1);
	while (!g_str_has_suffix(user->seen->str, "over"))
		watch_screen(user, -1);
	return NULL;
}

Test(top, any_keys_at_any_size_leave_the_terminal_as_it_was, .init = set_deadline)
{
	struct login user = { .quit_fd = eventfd(0, 0), .seen = g_string_new(NULL) };
	struct termios before = { 0 }, after = { 0 };
	int slave;
	cr_assert_eq(openpty(&user.master, &slave, NULL, NULL, &(struct winsize){ 24, 80, 0, 0 }),
		     0);
	dup2(slave, STDIN_FILENO);
	dup2(slave, STDOUT_FILENO);
	tcgetattr(slave, &before);
	g_setenv("TERM", "xterm", TRUE);
	g_setenv("LC_ALL", "C.UTF-8", TRUE);

	struct replay replay = replay_new(INT_MAX);
	struct top_options options = { .report.color = true,
				       .interval_ns = 10 * NS_PER_MS,
				       .quit_fd = user.quit_fd };
	struct error err;
	GThread *thread = g_thread_new("user", press_keys_at_random, &user);
	cr_expect_eq(top_run(&replay.source, &options, &err), 0, "%s", err.text);
	dprintf(slave, "over");
	g_thread_join(thread);

	tcgetattr(slave, &after);
	cr_expect_arr_eq(&before, &after, sizeof(before));
	cr_expect_not_null(strstr(user.seen->str, "svc?[2J\u754c"));
	cr_expect_null(strstr(user.seen->str, "svc\033[2J"));
	cr_expect_gt(g_strrstr(user.seen->str, "\033[?1049l"),
		     g_strrstr(user.seen->str, "\033[?1049h"));
	g_string_free(user.seen, TRUE);
}

Test(top, without_a_terminal_it_prints_reports_until_the_source_ends)
{
	FILE *file = tmpfile();
	dup2(fileno(file), STDOUT_FILENO);
	struct replay replay = replay_new(3);
	struct top_options options = { .interval_ns = NS_PER_MS, .quit_fd = -1 };
	struct error err;
	cr_assert_eq(top_run(&replay.source, &options, &err), 0, "%s", err.text);
	while (!console_wait(STDOUT_FILENO, CONSOLE_PATIENCE_MS))
		continue;

	char text[16384] = "";
	cr_assert_gt(pread(fileno(file), text, sizeof(text) - 1, 0), 0);
	fclose(file);
	cr_expect_eq(replay.taken, 3);
	cr_expect_not_null(strstr(text, "watched 2.0s"), "%s", text);
	cr_expect_not_null(strstr(text, "watched 3.0s"), "%s", text);
	cr_expect_null(strchr(text, '\033'));
}

Test(top, no_key_has_two_actions)
{
	g_autoptr(GHashTable) keys = g_hash_table_new(NULL, NULL);

	for (const struct action *action = actions; action->run; action++) {
		for (size_t i = 0; i < G_N_ELEMENTS(action->keys) && action->keys[i]; i++)
			cr_expect(g_hash_table_add(keys, GINT_TO_POINTER(action->keys[i])),
				  "key %d", action->keys[i]);
	}
	for (enum view view = 0; view < VIEW_COUNT; view++)
		cr_expect(g_hash_table_add(keys, GINT_TO_POINTER(view_table[view].key)), "%s",
			  view_name(view));
	for (enum metric metric = 0; metric < metric_count(); metric++)
		cr_expect(g_hash_table_add(keys, GINT_TO_POINTER(metric_figure(metric)->sort_key)),
			  "%s", metric_name(metric));
}

Test(graph, a_spike_between_columns_still_shows)
{
	AUTO(process_snapshot_unref) struct process_snapshot *process = process_snapshot_new();
	g_autoptr(GPtrArray) lines = lines_new();
	for (uint64_t s = 1; s <= 400; s++) {
		struct timeline_point point = { s * NS_PER_S,
						s == 150  ? 800
						: s > 300 ? 400
							  : 0,
						0 };
		g_array_append_val(process->timeline, point);
	}

	graph_fill(lines, process, 16, 2, false);

	cr_expect_str_eq(lines->pdata[0], DIM "     800 B|" CALM " #   ");
	cr_expect_str_eq(lines->pdata[1], DIM "       0 B|" CALM " # ##");
}

Test(graph, a_small_rise_on_a_large_heap_shows_and_the_scale_says_so)
{
	AUTO(process_snapshot_unref) struct process_snapshot *process = process_snapshot_new();
	g_autoptr(GPtrArray) lines = lines_new();
	for (int64_t s = 1; s <= 2; s++)
		g_array_append_vals(process->timeline,
				    &(struct timeline_point){ s * NS_PER_S, 900 + s * 50, 0 }, 1);

	graph_fill(lines, process, 14, 2, false);

	cr_expect_str_eq(lines->pdata[0], DIM "    1000 B|" CALM " ##");
	cr_expect_str_eq(lines->pdata[1], DIM "     900 B|" CALM "###");
}
