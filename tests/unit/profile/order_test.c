/* Random programs, delivered in shuffled orders, against the ledger that each kept as it ran. */
#include "rig.h"

#define THREADS 4
#define SITES 6
#define ADDRESSES 10
#define CALLS 600
/* How far apart in the true order two events can be and still change places. */
#define DISORDER 60

struct slot {
	enum {
		SLOT_FREE,
		SLOT_OLD,
		SLOT_LIVE,
		SLOT_RESIZING
	} state;
	uint64_t size_bytes;
	uint64_t site;
};

struct program {
	GRand *random;
	uint64_t now_ns;
	struct slot slots[ADDRESSES];
	int failing[THREADS]; /* 1 + the slot of a resize that will fail, or -1 if it will succeed
			       */
	struct slot kept[THREADS];
	GArray *events;
	struct usage ledger[SITES + 1];
	int64_t unknown_frees;
};

static int pick(struct program *program, int count)
{
	return g_rand_int_range(program->random, 0, count);
}

static void emit(struct program *program, enum event_kind kind, int thread,
		 struct block_event block)
{
	struct event event = { .kind = kind,
			       .tid = 1 + thread,
			       .time_ns = RIG_START_NS + ++program->now_ns,
			       .block = block };
	g_array_append_val(program->events, event);
}

static uint64_t address_of(int slot)
{
	return 0x1000 * (slot + 1ULL);
}

static void allocate(struct program *program, enum event_kind kind, int thread, int slot)
{
	uint64_t site = 1 + pick(program, SITES);
	uint64_t size_bytes = pick(program, 1000);
	uint64_t id = pick(program, 4) ? site + 256 * pick(program, 3)
				       : STACK_ID_ONE_OFF | program->now_ns << 8 | site;

	program->slots[slot] = (struct slot){ SLOT_LIVE, size_bytes, site };
	program->ledger[site].allocs++;
	program->ledger[site].alloc_bytes += (int64_t)size_bytes;
	program->ledger[site].live_bytes += (int64_t)size_bytes;
	emit(program, kind, thread, (struct block_event){ address_of(slot), size_bytes, id, 0 });
	emit(program, EVENT_STACK, thread, (struct block_event){ .stack_id = id });
}

static void give_up(struct program *program, struct slot *slot)
{
	if (slot->state == SLOT_OLD) {
		program->unknown_frees++;
	} else {
		program->ledger[slot->site].frees++;
		program->ledger[slot->site].live_bytes -= (int64_t)slot->size_bytes;
	}
	slot->state = SLOT_FREE;
}

static void end_resize(struct program *program, int thread, int index)
{
	int failing = program->failing[thread];

	program->failing[thread] = 0;
	if (failing > 0) {
		program->slots[failing - 1] = program->kept[thread];
		emit(program, EVENT_RESIZE_FAILED, thread, (struct block_event){ 0 });
	} else if (program->slots[index].state == SLOT_FREE) {
		allocate(program, EVENT_RESIZED, thread, index);
	} else {
		emit(program, EVENT_RESIZED_AWAY, thread, (struct block_event){ 0 });
	}
}

static void call(struct program *program)
{
	int thread = pick(program, THREADS);
	int index = pick(program, ADDRESSES);
	struct slot *slot = &program->slots[index];
	struct block_event block = { .address = address_of(index) };
	int choice = pick(program, 10);

	if (program->failing[thread]) {
		end_resize(program, thread, index);
	} else if (slot->state == SLOT_FREE) {
		allocate(program, EVENT_ALLOC, thread, index);
	} else if (slot->state == SLOT_RESIZING) {
		return;
	} else if (choice == 0) {
		program->failing[thread] = index + 1;
		program->kept[thread] = *slot;
		slot->state = SLOT_RESIZING;
		emit(program, EVENT_RELEASE, thread, block);
	} else if (choice < 4) {
		program->failing[thread] = -1;
		give_up(program, slot);
		emit(program, EVENT_RELEASE, thread, block);
	} else {
		give_up(program, slot);
		emit(program, choice == 4 ? EVENT_DEFERRED_FREE : EVENT_FREE, thread, block);
	}
}

struct arrival {
	uint64_t turn;
	const struct event *event;
};

static int compare_turns(const void *a, const void *b)
{
	uint64_t left = ((const struct arrival *)a)->turn;
	uint64_t right = ((const struct arrival *)b)->turn;
	return (left > right) - (left < right);
}

/* The sort is stable, so a thread's events keep their order. */
static GArray *shuffle(struct program *program)
{
	GArray *arrivals = g_array_new(FALSE, FALSE, sizeof(struct arrival));
	uint64_t latest[THREADS + 1] = { 0 };

	for (guint i = 0; i < program->events->len; i++) {
		const struct event *event = &g_array_index(program->events, struct event, i);
		struct arrival arrival = { i + pick(program, DISORDER), event };

		if (event->kind == EVENT_DEFERRED_FREE || event->kind == EVENT_STACK)
			arrival.turn = i + DISORDER + pick(program, 400);
		else
			arrival.turn = latest[event->tid] = MAX(latest[event->tid], arrival.turn);
		g_array_append_val(arrivals, arrival);
	}
	g_array_sort(arrivals, compare_turns);
	return arrivals;
}

static void check_one_order(struct program *program, uint32_t seed)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	g_autoptr(GArray) arrivals = shuffle(program);

	for (guint i = 0; i < arrivals->len; i++) {
		const struct event *event = g_array_index(arrivals, struct arrival, i).event;
		if (event->kind == EVENT_STACK)
			rig_name(rig, event->block.stack_id, event->block.stack_id & 0xff);
		else
			rig_send(rig, *event);
		if (i % 200 == 0)
			rig_survey(rig);
	}

	const struct process_snapshot *process = rig_survey(rig);
	cr_assert_eq(process->stacks->len, SITES, "seed %u", seed);
	cr_assert_eq(process->quality.unknown_frees, program->unknown_frees, "seed %u", seed);
	for (int site = 1; site <= SITES; site++) {
		const struct usage *got = &rig_stack(rig, site)->usage;
		const struct usage *want = &program->ledger[site];
		cr_assert(got->allocs == want->allocs && got->frees == want->frees &&
				  got->alloc_bytes == want->alloc_bytes &&
				  got->live_bytes == want->live_bytes,
			  "seed %u, site %d", seed, site);
	}
}

Test(order, the_figures_do_not_depend_on_the_order_of_delivery)
{
	for (uint32_t seed = 1; seed <= 100; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct event));
		struct program program = { .random = random, .events = events };

		for (int i = 0; i < ADDRESSES; i += 2)
			program.slots[i].state = SLOT_OLD;
		for (int i = 0; i < CALLS; i++)
			call(&program);
		for (int thread = 0; thread < THREADS; thread++) {
			if (program.failing[thread])
				end_resize(&program, thread, 0);
		}
		for (int order = 0; order < 4; order++)
			check_one_order(&program, seed);
	}
}
