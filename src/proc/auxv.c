#include "proc/auxv.h"

#include "proc/files.h"

uint64_t auxv_find(uint32_t tid, uint64_t key)
{
	size_t bytes = 0;
	g_autofree uint64_t *words =
		(uint64_t *)fields_read(AT_FDCWD, proc_path(tid, "auxv").text, &bytes);

	for (size_t i = 0; words && i + 1 < bytes / sizeof(*words); i += 2) {
		if (words[i] == key)
			return words[i + 1];
	}
	return 0;
}
