/* The model alone: events a second, bytes for each block and stack, and the longest that a
 * delivery or a survey's step keeps the drain. Memory is the growth of this process's RSS, so each
 * case runs in a child of its own. */
#include <sys/wait.h>

#include "base/clock.h"
#include "profile/profile.h"

#define CHURN_EVENTS 10000000
#define BATCH_EVENTS 64
#define EVENT_GAP_NS 1000
#define DEPTH 24

struct bench_case {
	uint32_t blocks;
	uint32_t stacks;
	uint32_t threads;
};

struct bench {
	struct sink *sink;
	struct bench_case size;
	uint64_t random;
	uint64_t events;
	uint64_t batch_began_ns;
	uint64_t longest_batch_ns;
};

/* GRand would take as long as the model does. */
static uint32_t below(struct bench *bench, uint32_t limit)
{
	bench->random = bench->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (bench->random >> 32) * limit >> 32;
}

static double resident_bytes(void)
{
	g_autofree char *text = NULL;
	g_file_get_contents("/proc/self/statm", &text, NULL, NULL);
	return g_ascii_strtod(strchr(text, ' '), NULL) * getpagesize();
}

static void send_event(struct bench *bench, struct event *event)
{
	event->pid = 1;
	event->tid = 1 + below(bench, bench->size.threads);
	event->time_ns = ++bench->events * EVENT_GAP_NS;
	bench->sink->deliver(bench->sink, event);

	if (bench->events % BATCH_EVENTS == 0) {
		uint64_t now_ns = clock_now_ns();
		if (bench->batch_began_ns)
			bench->longest_batch_ns =
				MAX(bench->longest_batch_ns, now_ns - bench->batch_began_ns);
		bench->batch_began_ns = now_ns;
	}
}

static void send_block(struct bench *bench, enum event_kind kind, uint32_t block, uint32_t stack)
{
	struct event event;
	event.kind = kind;
	event.cpu = 0;
	event.block =
		(struct block_event){ 0x7f0000000000 + block * 80ULL, 16 + block % 48, stack, 0 };
	send_event(bench, &event);
}

/* Each caller has four callees, so there are 1.33 nodes for each stack, and few call sites. */
static void name_stack(struct bench *bench, uint32_t id)
{
	struct frame frames[DEPTH];
	uint64_t path = id;

	for (uint32_t i = 0; i < DEPTH; i++, path /= 4)
		frames[i] = (struct frame){ .module = 1, .offset = i * 4ULL + path % 4 };
	send_event(bench,
		   &(struct event){ .kind = EVENT_STACK,
				    .stack = { .id = id, .depth = DEPTH, .frames = frames } });
}

static double cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

/* Frees any block and allocates it again. */
static double churn_events_per_s(struct bench *bench)
{
	double began = cpu_seconds();

	for (uint32_t i = 0; i < CHURN_EVENTS / 2; i++) {
		uint32_t block = below(bench, bench->size.blocks);
		send_block(bench, EVENT_FREE, block, 0);
		send_block(bench, EVENT_ALLOC, block, below(bench, bench->size.stacks));
	}
	return CHURN_EVENTS / (cpu_seconds() - began);
}

static void time_survey(struct profile *profile, uint64_t now_ns)
{
	uint64_t began_ns = clock_now_ns();
	uint64_t last_ns = began_ns;
	uint64_t longest_ns = 0;
	struct survey *survey = survey_begin(profile, now_ns);

	for (bool done = false; !done; last_ns = clock_now_ns()) {
		done = survey_step(survey);
		longest_ns = MAX(longest_ns, clock_now_ns() - last_ns);
	}
	g_autoptr(GArray) frames = NULL;
	process_snapshot_unref(survey_finish(survey, &frames));
	printf(" %10.0f %8.1f\n", (double)(last_ns - began_ns) / NS_PER_MS,
	       (double)longest_ns / NS_PER_MS);
}

static void run(struct bench_case size)
{
	struct allowance budget = { .limit_bytes = UINT64_MAX };
	struct coverage coverage = { .max_size_bytes = UINT64_MAX };
	AUTO(profile_free) struct profile *profile = profile_new(&coverage, 0, &budget);
	struct bench bench = { .sink = profile_sink(profile), .size = size };

	double empty = resident_bytes();
	for (uint32_t id = 0; id < size.stacks; id++)
		name_stack(&bench, id);
	double named = resident_bytes();
	for (uint32_t block = 0; block < size.blocks; block++)
		send_block(&bench, EVENT_ALLOC, block, block % size.stacks);
	double filled = resident_bytes();
	double rate = churn_events_per_s(&bench);

	printf("%9u %8u %8u %10.1f %8.1f", size.blocks, size.stacks, size.threads, rate / 1e6,
	       (filled - named) / size.blocks);
	/* With few stacks, pages of code outweigh them. */
	if (size.stacks >= 100000)
		printf(" %8.0f", (named - empty) / size.stacks);
	else
		printf(" %8s", "-");
	printf(" %9.1f", (double)bench.longest_batch_ns / NS_PER_MS);
	time_survey(profile, bench.events * EVENT_GAP_NS);
}

int main(void)
{
	static const struct bench_case cases[] = {
		{ 1000000, 1000, 1 },	 { 10000000, 1000, 1 },	 { 1000000, 100000, 1 },
		{ 1000000, 1000000, 1 }, { 1000000, 1000, 100 }, { 1000000, 1000, 1000 },
	};

	printf("%9s %8s %8s %10s %8s %8s %9s %10s %8s\n", "blocks", "stacks", "threads",
	       "M events/s", "B/block", "B/stack", "stall ms", "survey ms", "step ms");
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		(void)fflush(stdout);
		pid_t child = fork();
		if (child == 0) {
			run(cases[i]);
			return 0;
		}
		int status = 0;
		if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
			return 1;
	}
	return 0;
}
