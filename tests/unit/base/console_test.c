#include <criterion/criterion.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/console.h"

static void wait_until_written(void)
{
	while (!console_wait(STDOUT_FILENO, CONSOLE_PATIENCE_MS))
		continue;
}

Test(console, a_file_never_lags_however_late_its_writer_is)
{
	FILE *file = tmpfile();
	dup2(fileno(file), STDOUT_FILENO);

	for (int i = 0; i < 1000; i++) {
		cr_assert(console_print(STDOUT_FILENO, "line\n", 5));
		cr_assert_not(console_lags(STDOUT_FILENO));
	}
	wait_until_written();

	cr_expect_eq(lseek(fileno(file), 0, SEEK_END), 5000);
	fclose(file);
}

Test(console, a_full_pipe_lags_until_it_is_read)
{
	int ends[2];
	cr_assert_eq(pipe(ends), 0);
	dup2(ends[1], STDOUT_FILENO);
	size_t length = fcntl(ends[1], F_GETPIPE_SZ) + 1;
	g_autofree char *text = g_malloc0(length);

	cr_assert(console_print(STDOUT_FILENO, text, length));
	while (poll(&(struct pollfd){ ends[1], POLLOUT, 0 }, 1, 0) > 0)
		g_thread_yield();
	cr_expect(console_lags(STDOUT_FILENO));

	for (size_t left = length; left;)
		left -= read(ends[0], text, left);
	wait_until_written();
	cr_expect_not(console_lags(STDOUT_FILENO));
}
