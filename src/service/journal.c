#include "service/journal.h"

#include <inttypes.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/console.h"
#include "base/log.h"
#include "base/text.h"
#include "report/formats/text.h"

#define TOP_STACKS 3
#define MAX_WAITING_ENTRIES 1024

/* A journal that stalls must not hold up a profiler. NULL outside systemd. */
static GThreadPool *sender;

/* The variable alone may be inherited from a unit whose child has redirected stderr. */
static bool stderr_is_journal(void)
{
	struct stat status;
	if (fstat(STDERR_FILENO, &status) < 0)
		return false;
	g_autofree char *own =
		g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return g_strcmp0(g_getenv("JOURNAL_STREAM"), own) == 0;
}

static void send_fields(void *entry, void *unused G_GNUC_UNUSED)
{
	g_autoptr(GPtrArray) fields = entry;
	g_autofree struct iovec *parts = g_new(struct iovec, fields->len);

	for (guint i = 0; i < fields->len; i++)
		parts[i] = (struct iovec){ fields->pdata[i], strlen(fields->pdata[i]) };
	sd_journal_sendv(parts, (int)fields->len);
}

void journal_open(void)
{
	if (stderr_is_journal())
		sender = g_thread_pool_new(send_fields, NULL, 1, TRUE, NULL);
}

void journal_close(void)
{
	if (sender)
		g_thread_pool_free(MOVE(sender), FALSE, TRUE);
}

/* `details` is whole lines that are printable already. `field` is one more, or NULL. */
static void send_entry(int priority, const char *event, const struct subject *subject,
		       const char *text, const char *details, const char *field)
{
	g_autofree char *comm = text_printable(subject->comm);
	g_autofree char *printable = text_printable(text);
	g_autofree char *headline =
		g_strdup_printf("[%s] %s (%u) %s", subject->watch, comm, subject->pid, printable);

	if (!sender || g_thread_pool_unprocessed(sender) >= MAX_WAITING_ENTRIES) {
		log_notice("%s", headline);
		if (!sender)
			console_print(STDERR_FILENO, details, strlen(details));
		return;
	}
	g_autofree char *message = g_strchomp(g_strjoin("\n", headline, details, NULL));
	GPtrArray *fields = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(fields, g_strconcat("MESSAGE=", message, NULL));
	g_ptr_array_add(fields, g_strdup_printf("PRIORITY=%d", priority));
	g_ptr_array_add(fields, g_strdup("SYSLOG_IDENTIFIER=heapwatch"));
	g_ptr_array_add(fields, g_strconcat("HEAPWATCH_EVENT=", event, NULL));
	g_ptr_array_add(fields, g_strconcat("HEAPWATCH_WATCH=", subject->watch, NULL));
	g_ptr_array_add(fields, g_strdup_printf("HEAPWATCH_PID=%u", subject->pid));
	g_ptr_array_add(fields, g_strconcat("HEAPWATCH_COMM=", comm, NULL));
	if (field)
		g_ptr_array_add(fields, g_strdup(field));
	g_thread_pool_push(sender, fields, NULL);
}

void journal_say(int priority, const char *event, const struct subject *subject, const char *fmt,
		 ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);
	send_entry(priority, event, subject, text, "", NULL);
}

static char *how_it_ended(struct process_end end)
{
	switch (end.reason) {
	case END_OOM:
		return g_strdup("was killed for lack of memory");
	case END_SIGNAL:
		return g_strdup_printf("was killed by signal %d", end.status);
	case END_EXEC:
		return g_strdup("called exec");
	case END_DETACHED:
		return g_strdup("is no longer profiled");
	case END_BUDGET:
		return g_strdup("was detached for its slowdown budget, and is tried again later");
	default:
		return end.status < 0 ? g_strdup("exited")
				      : g_strdup_printf("exited with status %d", end.status);
	}
}

void journal_ending(const char *watch, const struct snapshot *last, const char *report)
{
	const struct process_snapshot *process = snapshot_process(last, 0);
	enum end_reason reason = process->end.reason;
	int priority = reason == END_OOM ? LOG_ERR : reason == END_BUDGET ? LOG_WARNING : LOG_INFO;
	struct subject subject = { watch, process->pid, process->comm };
	g_autofree char *how = how_it_ended(process->end);
	g_autofree char *text = g_strconcat(
		how, report ? "; report: " : "; its report is not saved yet", report, NULL);
	g_autofree char *details =
		text_report_string(last, &(struct report_options){ .limit = TOP_STACKS });
	g_autofree char *field = g_strconcat("HEAPWATCH_REASON=", end_reason_name(reason), NULL);

	send_entry(priority, "ended", &subject, text, details ?: "", field);
}

void journal_explain(int priority, const char *event, const struct subject *subject,
		     const char *text, const GPtrArray *sentences)
{
	g_autoptr(GString) details = g_string_new(NULL);

	FOR_EACH_POINTER(const char, sentence, sentences)
		g_string_append_printf(details, "  %s\n", sentence);
	send_entry(priority, event, subject, text, details->str, NULL);
}
