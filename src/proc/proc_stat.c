#include "proc/proc_stat.h"

#include <glib.h>
#include <unistd.h>

#include "proc/fields.h"
#include "proc/files.h"
#include "proc/process.h"

bool proc_stat_read(uint32_t pid, struct proc_stat *out)
{
	g_autofree char *stat = proc_read(pid, "stat");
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

bool identity_is_running(struct identity identity)
{
	struct proc_stat now;
	return proc_stat_read(identity.pid, &now) && identity_is_same(now.identity, identity);
}

bool proc_stat_memory(uint32_t pid, uint64_t *anon_bytes, uint64_t *shared_bytes)
{
	g_autofree char *status = proc_read(pid, "status");
	if (fields_find(status, "RssAnon:") && !fields_number(status, "HugetlbPages:")) {
		*anon_bytes = fields_bytes(status, "RssAnon:") + fields_bytes(status, "VmSwap:");
		*shared_bytes = fields_bytes(status, "RssShmem:");
		return true;
	}

	/* Once the main thread has left, only another has the figures. Huge pages need the maps. */
	AUTO(process_unref) struct process *process = NULL;
	struct process_status slow;
	if (!status || process_open(pid, &(struct error){ 0 }, &process) < 0 ||
	    !process_status(process, &slow))
		return false;
	*anon_bytes = slow.anon_bytes;
	*shared_bytes = slow.shared_bytes;
	return true;
}

bool proc_stat_anonymous_bytes(uint32_t pid, uint64_t *out)
{
	return proc_stat_memory(pid, out, &(uint64_t){ 0 });
}
