/* Plays a shape of tests/unit/profile in real time, on the real allocator.
 *
 * play_shape                                    lists the shapes
 * play_shape NAME SEED launched|late SECONDS    plays one, until stdin closes
 *
 * A late one plays its past at once, prints "ready" and waits for a line. After SECONDS it prints
 * the truth about each stack, as JSON, and plays on so that a last look finds it unchanged. */
#include <poll.h>
#include <time.h>

#include "../unit/profile/shape.h"
#include "../workloads/workload.h"

#define NS_PER_S 1000000000LL

/* A look names a block's holder after the variable, so each role has its own. */
#define ROLE(name)                                                                                 \
	static uintptr_t name##_slots[SHAPE_SLOTS];                                                \
	FRAME static void *allocate_##name(void *old, size_t size_bytes)                           \
	{                                                                                          \
		return old ? realloc(old, size_bytes) : malloc(size_bytes);                        \
	}
ROLE(setup)
ROLE(leak)
ROLE(queue)
ROLE(buffer)
ROLE(cache)
ROLE(scratch)
ROLE(pool)

static const struct {
	void *(*allocate)(void *old, size_t size_bytes);
	uintptr_t *slots;
} roles[ROLES] = {
	[ROLE_SETUP] = { allocate_setup, setup_slots },
	[ROLE_LEAK] = { allocate_leak, leak_slots },
	[ROLE_QUEUE] = { allocate_queue, queue_slots },
	[ROLE_BUFFER] = { allocate_buffer, buffer_slots },
	[ROLE_CACHE] = { allocate_cache, cache_slots },
	[ROLE_SCRATCH] = { allocate_scratch, scratch_slots },
	[ROLE_POOL] = { allocate_pool, pool_slots },
};

static uintptr_t shared_slots[ROLES][SHAPE_SLOTS];
static struct shape shape;

static int64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* False if stdin closed meanwhile. */
static bool sleep_until(int64_t due_ns)
{
	int64_t left_ns = due_ns - now_ns();
	struct timespec left = { left_ns / NS_PER_S, left_ns % NS_PER_S };

	return left_ns <= 0 ||
	       ppoll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, &left, NULL) <= 0;
}

FRAME static void play_step(void)
{
	static size_t buffer_bytes;

	for (struct shape_call call; shape_next(&shape, &call);) {
		if (call.kind == SHAPE_FREE) {
			free((void *)call.address);
			continue;
		}
		char *block = roles[call.role].allocate((void *)call.address, call.size_bytes);
		size_t written_bytes = call.address ? buffer_bytes : 0;
		REQUIRE(block);
		if (call.is_written)
			memset(block + written_bytes, 'x', call.size_bytes - written_bytes);
		if (call.kind == SHAPE_RESIZE)
			buffer_bytes = call.size_bytes;
		if (call.result)
			*call.result = (uintptr_t)block;
	}
}

static void print_truth(double seconds)
{
	for (enum role role = ROLE_SETUP + 1; role < ROLES; role++) {
		const struct part *part = &shape.parts[role];
		if (part->exists)
			printf("{\"function\": \"allocate_%s\", \"truth\": \"%s\", \"falls\": %d, "
			       "\"bytes_per_hour\": %.0f}\n",
			       role_name(role), truth_name(part->truth), part->height < 0,
			       part_bytes_per_step(part) * SHAPE_STEPS * 3600 / seconds);
	}
	puts("played");
}

static void play(double seconds)
{
	int64_t step_ns = (int64_t)(seconds * NS_PER_S / SHAPE_STEPS);
	int64_t start_ns = now_ns();
	char line[16];

	/* One loop, so that a role has one stack before the attach and after it. */
	while (shape.step < SHAPE_LAST_STEP) {
		if (shape.step == 0 && shape.first_step < 0) {
			puts("ready");
			REQUIRE(read_line(line, sizeof(line)));
			start_ns = now_ns();
		}
		if (shape.step == SHAPE_STEPS)
			print_truth(seconds);
		if (!sleep_until(start_ns + shape.step * step_ns))
			return;
		play_step();
	}
}

int main(int argc, char **argv)
{
	static char output[BUFSIZ];
	size_t index = 0;

	setvbuf(stdout, output, _IOLBF, sizeof(output));
	if (argc == 1) {
		while (shape_name(index))
			puts(shape_name(index++));
		return 0;
	}
	REQUIRE(argc == 5);
	while (shape_name(index) && strcmp(shape_name(index), argv[1]) != 0)
		index++;
	REQUIRE(shape_name(index));

	shape_init(&shape, index, strtoul(argv[2], NULL, 10), strcmp(argv[3], "late") == 0);
	for (enum role role = 0; role < ROLES; role++) {
		struct part *part = &shape.parts[role];
		part->slots = part->shares_holder ? shared_slots[role] : roles[role].slots;
	}
	play(strtod(argv[4], NULL));
	return 0;
}
