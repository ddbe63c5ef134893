/* The client library brings in curl and a TLS stack, which a run without --debuginfod should
 * not pay for in start-up time and memory. So it is loaded on first use. */
#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <pthread.h>

#include "base/log.h"

static struct {
	void *(*begin)(void);
	int (*find)(void *session, const char *build_id, int binary_length, char **path);
	void (*end)(void *session);
} client;

static void load_client(void)
{
	const char *urls = g_getenv("DEBUGINFOD_URLS");
	if (!urls || !*urls) {
		log_notice("--debuginfod has no server to ask: set DEBUGINFOD_URLS "
			   "(sudo drops it unless given --preserve-env=DEBUGINFOD_URLS)");
		return;
	}

	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	if (!library) {
		log_notice("--debuginfod cannot load libdebuginfod.so.1: install libdebuginfod1");
		return;
	}
	client.begin = dlsym(library, "debuginfod_begin");
	client.find = dlsym(library, "debuginfod_find_debuginfo");
	client.end = dlsym(library, "debuginfod_end");
}

int debuginfod_download(const char *build_id)
{
	static pthread_once_t loaded = PTHREAD_ONCE_INIT;
	pthread_once(&loaded, load_client);

	void *session = client.begin ? client.begin() : NULL;
	if (!session)
		return -ENOSYS;

	int fd = client.find(session, build_id, 0, NULL);
	client.end(session);
	return fd;
}
