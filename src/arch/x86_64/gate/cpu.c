#include "gate/cpu.h"

#include <asm/hwcap2.h>
#include <sys/auxv.h>

#include "proc/fields.h"

bool cpu_has_thread_register(void)
{
	return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

/* A launched program turns its shadow stack on only after it has been gated. */
bool cpu_may_use_shadow_stack(struct process *process, const char *status)
{
	const char *features = fields_find(status, "x86_Thread_features:");
	if (features && g_str_has_prefix(features, "shstk"))
		return true;

	size_t length = 0;
	g_autofree char *environment = process_read_file(process, "environ", &length);
	for (size_t at = 0; at < length; at += strlen(environment + at) + 1) {
		const char *setting = environment + at;
		if (g_str_has_prefix(setting, "GLIBC_TUNABLES=") && strstr(setting, "SHSTK") &&
		    !strstr(setting, "-SHSTK"))
			return true;
	}
	return false;
}
