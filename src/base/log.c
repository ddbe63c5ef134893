#include "base/log.h"

#include <glib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/text.h"

static GMutex lock;
static void (*receiver)(const char *line, void *context);
static void *receiver_context;
static unsigned left_out;
static _Thread_local bool keeps_order;

static void print_line(const char *line)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (left_out)
		g_string_printf(text, "heapwatch: %u notices are left out, as nothing read them\n",
				left_out);
	g_string_append_printf(text, "heapwatch: %s\n", line);
	left_out = console_print(STDERR_FILENO, text->str, text->len) ? 0 : left_out + 1;
}

void log_notice(const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);
	g_autofree char *line = text_printable(text);

	g_mutex_lock(&lock);
	if (receiver)
		receiver(line, receiver_context);
	else
		print_line(line);
	g_mutex_unlock(&lock);
	if (keeps_order)
		console_settle(STDERR_FILENO);
}

void log_keep_order(bool keeps)
{
	keeps_order = keeps;
}

void log_divert(void (*receive)(const char *line, void *context), void *context)
{
	g_mutex_lock(&lock);
	receiver = receive;
	receiver_context = context;
	g_mutex_unlock(&lock);
}
