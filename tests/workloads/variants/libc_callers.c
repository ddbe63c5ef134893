/* Allocates through the C library's own functions, and under them. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "workload.h"

/* So that each function's blocks are surely sampled. */
#define BLOCKS 40
#define TEXT_BYTES 16384

static char text[TEXT_BYTES];
static void *volatile kept;

FRAME static void copy_text(void)
{
	REQUIRE(kept = strdup(text));
}

FRAME static void format_text(void)
{
	char *line;
	REQUIRE(asprintf(&line, "%s!", text) > 0);
	kept = line;
}

FRAME static void open_files(void)
{
	for (int i = 0; i < BLOCKS; i++) {
		REQUIRE(kept = fopen("/dev/null", "r"));
		REQUIRE(kept = opendir("/"));
	}
}

FRAME static int compare(const void *a, const void *b)
{
	REQUIRE(kept = strdup(text));
	return *(const int *)a - *(const int *)b;
}

FRAME static void sort(void)
{
	int numbers[] = { 2, 1 };
	qsort(numbers, LENGTH(numbers), sizeof(*numbers), compare);
}

FRAME static void handle(int number)
{
	(void)number;
	REQUIRE(kept = strdup(text));
}

FRAME static void interrupt(void)
{
	struct sigaction action = { .sa_handler = handle };
	REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

FRAME static void map_and_fill(void)
{
	char *pages =
		mmap(NULL, TEXT_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED);
	memcpy(pages, text, TEXT_BYTES);
}

FRAME static void *thread_body(void *unused)
{
	REQUIRE(kept = strdup(text));
	return unused;
}

FRAME static void all(const long *args)
{
	pthread_t thread;

	(void)args;
	copy_text();
	format_text();
	open_files();
	sort();
	interrupt();
	map_and_fill();
	REQUIRE(pthread_create(&thread, NULL, thread_body, NULL) == 0);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "all", all } };

	memset(text, 'x', sizeof(text) - 1);
	return serve(commands, LENGTH(commands), argc, argv);
}
