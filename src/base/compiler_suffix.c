#include "base/compiler_suffix.h"

#include <glib.h>
#include <string.h>

size_t length_without_compiler_suffixes(const char *name, size_t length)
{
	static const char *const suffixes[] = {
		".cold",     ".part",	    ".isra", ".constprop",
		".lto_priv", ".localalias", ".llvm", ".__uniq",
	};
	size_t end = length;

	while (end > 0 && g_ascii_isdigit(name[end - 1]))
		end--;
	end = end > 0 && end < length && name[end - 1] == '.' ? end - 1 : length;

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		size_t size = strlen(suffixes[i]);
		if (end > size && memcmp(name + end - size, suffixes[i], size) == 0)
			return length_without_compiler_suffixes(name, end - size);
	}
	return length;
}
