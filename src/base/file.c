#include "base/file.h"

#include <errno.h>
#include <glib.h>

#include "base/cleanup.h"

int file_read(const char *path, size_t max_bytes, char **text, size_t *length)
{
	AUTO(fclose) FILE *file = fopen(path, "re");
	if (!file)
		return -errno;

	*text = g_malloc(max_bytes + 1);
	*length = fread(*text, 1, max_bytes + 1, file);
	if (ferror(file))
		return -errno;
	return *length > max_bytes ? -EFBIG : 0;
}
