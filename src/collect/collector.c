#include "collect/collector.h"

#include "base/log.h"

/* A process that keeps losing its probes would otherwise add a warning each time. */
#define MAX_WARNINGS 12

void probed_add_warning(const struct probed_process *probed, const struct warning *warning)
{
	GArray *warnings = probed->image->facts->warnings;

	if (warnings->len == MAX_WARNINGS)
		WARN(warnings, WARNING_MORE_LIKE_THESE);
	if (warnings->len < MAX_WARNINGS && !warnings_have(warnings, warning))
		warnings_add_copy(warnings, warning);
}

void probed_warn(const struct probed_process *probed, enum warning_kind kind,
		 struct warning_values values)
{
	g_autoptr(GArray) one = warnings_new();
	warnings_add(one, kind, values);
	probed_add_warning(probed, warning_at(one, 0));
}

void probed_notice(const struct probed_process *probed, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	if (!probed->parts->is_silent)
		log_notice("%s (%u) %s", probed->image->facts->comm, probed->pid, text);
}
