/* A pretend server with one leak, for `make demo`. Most of its memory is an innocent cache, and
 * most of its allocations are short-lived, so neither size nor count points to the leak. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUESTS 5000
#define CACHE_SLOTS 500
#define PAGE_BYTES 16384

struct session {
	char user[32];
	char history[2000];
};

static char *cache[CACHE_SLOTS];

static char *render_page(int request)
{
	char *page = malloc(PAGE_BYTES);

	if (!page)
		abort();
	memset(page, 'a' + request % 26, PAGE_BYTES);
	return page;
}

static void cache_put(int request, char *page)
{
	free(cache[request % CACHE_SLOTS]);
	cache[request % CACHE_SLOTS] = page;
}

static struct session *open_session(const char *user)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		abort();
	snprintf(session->user, sizeof(session->user), "%s", user);
	return session;
}

static void handle_request(int request)
{
	char *user = strdup(request % 5 ? "member" : "guest");
	struct session *session = open_session(user);

	free(user);
	if (strcmp(session->user, "guest") == 0)
		return; /* the leak */
	cache_put(request, render_page(request));
	free(session);
}

int main(void)
{
	for (int slot = 0; slot < CACHE_SLOTS; slot++)
		cache_put(slot, render_page(slot));
	for (int request = 0; request < REQUESTS; request++) {
		handle_request(request);
		usleep(1000);
	}
	return 0;
}
