/* workload.h: for programs, in C or C++, that take commands and keep their own ledger.
 *
 * serve() runs the commands given as arguments or, with none, those on stdin, one a line. A
 * command is a word and up to four numbers. At the start and after each command it prints the
 * ledger as a line of JSON. Nothing here allocates, so a profile holds only what a test asked for.
 */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Marks a function that must appear in stacks under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

__attribute__((noreturn)) static inline void give_up(int line, const char *what)
{
	fprintf(stderr, "%s: line %d: %s\n", program_invocation_short_name, line, what);
	_exit(99);
}

/* What one function allocated. Any thread may use any account. */
struct account {
	const char *name;
	long allocs;
	long frees;
	long alloc_bytes;
	long freed_bytes;
};

struct block {
	void *address;
	size_t size;
	struct account *account;
};

static struct account ledger[128];

static inline struct account *account_of(const char *name)
{
	for (size_t i = 0; i < LENGTH(ledger); i++) {
		const char *owner = NULL;
		if (__atomic_compare_exchange_n(&ledger[i].name, &owner, name, false,
						__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) ||
		    strcmp(owner, name) == 0)
			return &ledger[i];
	}
	give_up(__LINE__, "too many accounts");
}

/* Enters a new block under the name of the function that allocated it: TRACK(malloc(n), n). */
#define TRACK(address, size) track(__func__, address, size)

static inline struct block track(const char *name, void *address, size_t size)
{
	REQUIRE(address);
	struct block block = { address, size, account_of(name) };
	__atomic_add_fetch(&block.account->allocs, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&block.account->alloc_bytes, size, __ATOMIC_RELAXED);
	return block;
}

/* Enters the end of a block that the caller frees or resizes itself. */
static inline void untrack(struct block block)
{
	__atomic_add_fetch(&block.account->frees, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&block.account->freed_bytes, block.size, __ATOMIC_RELAXED);
}

static inline void release(struct block block)
{
	untrack(block);
	free(block.address);
}

struct command {
	const char *name;
	void (*run)(const long *args); /* four; those not given are 0 */
};

static inline void print_ledger(void)
{
	static char line[LENGTH(ledger) * 256];
	char *end = line + sprintf(line, "{\"pid\": %d, \"accounts\": {", getpid());

	for (size_t i = 0; i < LENGTH(ledger) && ledger[i].name; i++) {
		const struct account *account = &ledger[i];
		end += sprintf(
			end,
			"%s\"%.64s\": {\"allocs\": %ld, \"frees\": %ld, \"alloc_bytes\": %ld, "
			"\"live_blocks\": %ld, \"live_bytes\": %ld}",
			i ? ", " : "", account->name, account->allocs, account->frees,
			account->alloc_bytes, account->allocs - account->frees,
			account->alloc_bytes - account->freed_bytes);
	}
	end += sprintf(end, "}}\n");
	REQUIRE(write(STDOUT_FILENO, line, end - line) == end - line);
}

static inline bool read_line(char *line, size_t size)
{
	for (size_t length = 0; length < size;) {
		ssize_t count = read(STDIN_FILENO, &line[length], 1);
		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0)
			return false;
		if (line[length++] == '\n') {
			line[length - 1] = '\0';
			return true;
		}
	}
	give_up(__LINE__, "the command is too long");
}

static inline void run_command(const struct command *commands, size_t count, char *line)
{
	size_t length = strcspn(line, " ");
	char *rest = line + length;
	long args[4];

	for (size_t i = 0; i < LENGTH(args); i++)
		args[i] = strtol(rest, &rest, 0);
	for (size_t i = 0; i < count; i++) {
		if (strncmp(commands[i].name, line, length) == 0 && !commands[i].name[length]) {
			commands[i].run(args);
			print_ledger();
			return;
		}
	}
	give_up(__LINE__, "no such command");
}

/* Returns main's status. */
static inline int serve(const struct command *commands, size_t count, int argc, char **argv)
{
	char line[256];

	print_ledger();
	for (int i = 1; i < argc; i++)
		run_command(commands, count, argv[i]);
	while (argc <= 1 && read_line(line, sizeof(line)))
		run_command(commands, count, line);
	return 0;
}
