#include "proc/proc_stat.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "proc/fields.h"
#include "proc/process.h"

static char *read_of(uint32_t pid, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return fields_read(AT_FDCWD, path, NULL);
}

bool proc_stat_read(uint32_t pid, struct proc_stat *out)
{
	g_autofree char *stat = read_of(pid, "stat");
	const char *opening = stat ? strchr(stat, '(') : NULL;
	const char *closing = stat ? strrchr(stat, ')') : NULL;
	if (!opening || !closing)
		return false;

	uint32_t own = getpid();
	*out = (struct proc_stat){
		.identity = { pid, fields_of_stat(stat, STAT_START_TICKS) },
		.off_limits = pid == own || fields_of_stat(stat, STAT_PARENT) == own ||
			      fields_of_stat(stat, STAT_FLAGS) & KERNEL_THREAD_FLAG,
	};
	g_strlcpy(out->comm, opening + 1, MIN(sizeof(out->comm), (size_t)(closing - opening)));
	return true;
}

bool proc_stat_anonymous_bytes(uint32_t pid, uint64_t *out)
{
	g_autofree char *status = read_of(pid, "status");
	if (fields_find(status, "RssAnon:") && !fields_number(status, "HugetlbPages:")) {
		*out = (fields_number(status, "RssAnon:") + fields_number(status, "VmSwap:")) *
		       1024;
		return true;
	}

	/* Once the main thread has left, only another one tells. Huge pages need its maps. */
	AUTO(process_unref) struct process *process = NULL;
	struct process_status slow;
	if (!status || process_open(pid, &(struct error){ 0 }, &process) < 0 ||
	    !process_status(process, &slow))
		return false;
	*out = slow.anon_bytes;
	return true;
}
