#include "proc/proc_memory.h"

#include "base/cleanup.h"
#include "proc/files.h"

/* Once the main thread has left, only another has the figures. */
static char *status_of_a_live_thread(uint32_t pid)
{
	g_autoptr(GDir) threads = g_dir_open(proc_path(pid, "task").text, 0, NULL);

	for (const char *tid; threads && (tid = g_dir_read_name(threads));) {
		g_autofree char *status = proc_read(pid, "task/%s/status", tid);
		if (fields_find(status, "VmRSS:"))
			return MOVE(status);
	}
	return NULL;
}

bool proc_memory_read(uint32_t pid, struct proc_memory *out)
{
	g_autofree char *status = proc_read(pid, "status");
	if (!fields_find(status, "VmRSS:") && fields_number(status, "Threads:") > 1) {
		g_free(status);
		status = status_of_a_live_thread(pid);
	}

	const char *real_uid = fields_find(status, "Uid:");
	if (!real_uid || !fields_find(status, "VmRSS:"))
		return false;

	uint64_t huge_bytes = fields_bytes(status, "HugetlbPages:");
	*out = (struct proc_memory){
		.uid = g_ascii_strtoull(real_uid + strcspn(real_uid, "\t"), NULL, 10),
		.resident_bytes = (int64_t)(fields_bytes(status, "VmRSS:") + huge_bytes),
		.anon_bytes = (int64_t)(fields_bytes(status, "RssAnon:") + huge_bytes),
		.shared_bytes = (int64_t)fields_bytes(status, "RssShmem:"),
		.swap_bytes = (int64_t)fields_bytes(status, "VmSwap:"),
	};
	return true;
}
