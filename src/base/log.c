#include "base/log.h"

#include <glib.h>
#include <stdio.h>

#include "base/text.h"

static GMutex lock;
static void (*receiver)(const char *line, void *context);
static void *receiver_context;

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
		fprintf(stderr, "heapwatch: %s\n", line);
	g_mutex_unlock(&lock);
}

void log_divert(void (*receive)(const char *line, void *context), void *context)
{
	g_mutex_lock(&lock);
	receiver = receive;
	receiver_context = context;
	g_mutex_unlock(&lock);
}
