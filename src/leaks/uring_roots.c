/* Where requests wait differs from kernel to kernel. So those that are found are counted against
 * the kernel's own count: a list that is not known here costs certainty, but invents no leak. */
#include "leaks/uring_roots.h"

#include <linux/io_uring.h>

#define IO_WORKER_FLAG 0x10
#define REGISTERED_RINGS 16
#define POOL_QUEUES 2 /* for work that takes a bounded time, and for the rest */
#define MOST_BUCKET_BITS 16
#define MOST_ENTRIES (1 << 16)

struct uring_search {
	struct kernel_view *view;
	GArray *words;
	GHashTable *owners; /* the tasks, and io_uring's record of each */
	GHashTable *rings;
	GHashTable *requests;
	int64_t unfound;
};

static bool add_to_set(GHashTable *set, uint64_t address)
{
	return address && g_hash_table_add(set, GSIZE_TO_POINTER(address));
}

static void add_word(struct uring_search *search, uint64_t word)
{
	g_array_append_val(search->words, word);
}

/* A ring may be shared with another process, whose requests are in no count of this one's. */
static void add_request(struct uring_search *search, uint64_t request)
{
	struct kernel_view *view = search->view;

	for (; add_to_set(search->requests, request);
	     request = kernel_get(view, request, K_REQUEST_NEXT)) {
		uint64_t owner = kernel_get(view, request, K_REQUEST_SUBMITTER)
					 ?: kernel_get(view, request, K_REQUEST_TASK);
		add_word(search, kernel_get(view, request, K_REQUEST_DATA));
		if (!g_hash_table_contains(search->owners, GSIZE_TO_POINTER(owner)))
			return;
		search->unfound--;
	}
}

static void add_list(struct uring_search *search, uint64_t head, enum kernel_field link)
{
	g_autoptr(GArray) requests = kernel_list(search->view, head, link);
	FOR_EACH(const uint64_t, request, requests)
		add_request(search, *request);
}

/* A queue has one node that belongs to no request. */
static void skip_stub(struct uring_search *search, uint64_t stub)
{
	add_to_set(search->requests, kernel_around(stub, K_REQUEST_READY_LINK));
}

static void add_pool_queues(struct uring_search *search, uint64_t queues, enum kernel_field size,
			    enum kernel_field first)
{
	for (uint64_t i = 0; queues && i < POOL_QUEUES; i++)
		add_list(search, kernel_at(queues + i * kernel_size(size), first),
			 K_REQUEST_WORK_LINK);
}

static void add_thread(struct uring_search *search, uint64_t task)
{
	struct kernel_view *view = search->view;
	uint64_t submitter = kernel_get(view, task, K_TASK_URING);
	uint64_t pool = kernel_get(view, submitter, K_SUBMITTER_POOL);

	add_pool_queues(search, kernel_at(pool, K_POOL_QUEUES), K_POOL_QUEUE_BYTES,
			K_POOL_QUEUE_FIRST);
	add_pool_queues(search, kernel_at(kernel_get(view, pool, K_POOL_NODES), K_NODE_QUEUES),
			K_NODE_QUEUE_BYTES, K_NODE_QUEUE_FIRST);
	if (kernel_get32(view, task, K_TASK_FLAGS) & IO_WORKER_FLAG) {
		uint64_t work =
			kernel_get(view, kernel_get(view, task, K_TASK_WORKER), K_WORKER_WORK);
		add_request(search, kernel_around(work, K_REQUEST_WORK));
	}
	skip_stub(search, kernel_at(submitter, K_SUBMITTER_QUEUE_STUB));
	add_list(search, kernel_at(submitter, K_SUBMITTER_READY_LIST), K_REQUEST_READY_LINK);
	add_list(search, kernel_at(submitter, K_SUBMITTER_READY_QUEUE), K_REQUEST_READY_LINK);
}

static void add_polls(struct uring_search *search, uint64_t ring, enum kernel_field table,
		      enum kernel_field table_bits)
{
	uint64_t buckets = kernel_get(search->view, ring, table);
	uint32_t bits = kernel_get32(search->view, ring, table_bits);

	for (uint64_t i = 0; buckets && i < 1U << MIN(bits, MOST_BUCKET_BITS); i++)
		add_list(search,
			 kernel_at(buckets + i * kernel_size(K_BUCKET_BYTES), K_BUCKET_LIST),
			 K_REQUEST_HASH_LINK);
}

static void add_waiting(struct uring_search *search, uint64_t ring)
{
	static const struct {
		enum kernel_field head, link;
	} lists[] = {
		{ K_RING_TIMEOUTS, K_TIMEOUT_LINK },
		{ K_RING_LINKED_TIMEOUTS, K_TIMEOUT_LINK },
		{ K_RING_WAITS, K_REQUEST_HASH_LINK },
		{ K_RING_FUTEXES, K_REQUEST_HASH_LINK },
		{ K_RING_COMMANDS, K_REQUEST_HASH_LINK },
		{ K_RING_DEVICE_LIST, K_REQUEST_DEVICE_LIST_LINK },
		{ K_RING_DEVICE_RING, K_REQUEST_DEVICE_RING_LINK },
		{ K_RING_READY_LIST, K_REQUEST_READY_LINK },
		{ K_RING_RETRY_LIST, K_REQUEST_READY_LINK },
		{ K_RING_READY_QUEUE, K_REQUEST_READY_LINK },
	};
	struct kernel_view *view = search->view;

	skip_stub(search, kernel_at(ring, K_RING_QUEUE_STUB));
	add_polls(search, ring, K_RING_POLLS, K_RING_POLL_BITS);
	add_polls(search, ring, K_RING_LOCKED_POLLS, K_RING_LOCKED_POLL_BITS);
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		add_list(search, kernel_at(ring, lists[i].head), lists[i].link);

	g_autoptr(GArray) deferred =
		kernel_list(view, kernel_at(ring, K_RING_DEFERRED), K_DEFERRED_LINK);
	FOR_EACH(const uint64_t, entry, deferred)
		add_request(search, kernel_get(view, *entry, K_DEFERRED_REQUEST));
}

/* Those that the program has not taken yet. */
static void add_completed(struct uring_search *search, uint64_t ring)
{
	struct kernel_view *view = search->view;
	g_autoptr(GArray) overflow =
		kernel_list(view, kernel_at(ring, K_RING_OVERFLOW), K_OVERFLOW_LINK);
	FOR_EACH(const uint64_t, entry, overflow)
		add_word(search, kernel_get(view, *entry, K_OVERFLOW_DATA));

	uint64_t shared = kernel_get(view, ring, K_RING_SHARED);
	uint64_t cqes = kernel_at(shared, K_SHARED_CQES);
	uint64_t entry_bytes = sizeof(struct io_uring_cqe)
			       << !!(kernel_get32(view, ring, K_RING_FLAGS) & IORING_SETUP_CQE32);
	uint32_t entries = kernel_get32(view, ring, K_RING_CQ_ENTRIES);
	uint32_t head = kernel_get32(view, shared, K_SHARED_CQ_HEAD);
	uint32_t count = kernel_get32(view, ring, K_RING_CQ_TAIL) - head;

	search->unfound += !cqes || !entries;
	for (uint32_t i = 0; cqes && i < MIN(count, MIN(entries, MOST_ENTRIES)); i++)
		add_word(search, kernel_word(view, cqes + (head + i) % entries * entry_bytes));
}

/* A program fills entries past the tail before it moves the tail, and those look the same as ones
 * that were submitted a lap ago. Only an entry that was never used shows where they end. */
static void add_unsubmitted(struct uring_search *search, uint64_t ring)
{
	struct kernel_view *view = search->view;
	uint64_t shared = kernel_get(view, ring, K_RING_SHARED);
	uint64_t sqes = kernel_get(view, ring, K_RING_SQES);
	uint64_t entry_bytes = sizeof(struct io_uring_sqe)
			       << !!(kernel_get32(view, ring, K_RING_FLAGS) & IORING_SETUP_SQE128);
	uint32_t entries = kernel_get32(view, ring, K_RING_SQ_ENTRIES);
	uint32_t head = kernel_get32(view, shared, K_SHARED_SQ_HEAD);
	bool has_queued = head != kernel_get32(view, shared, K_SHARED_SQ_TAIL);

	search->unfound += !sqes || !entries;
	for (uint32_t i = 0; sqes && i < MIN(entries, MOST_ENTRIES); i++) {
		struct io_uring_sqe entry;
		kernel_read(view, sqes + (head + i) % entries * entry_bytes, &entry, sizeof(entry));
		if (!has_queued && !entry.opcode && !entry.user_data)
			return;
		add_word(search, entry.user_data);
		add_word(search, entry.addr);
		add_word(search, entry.addr2);
	}
}

static void add_submitter(struct uring_search *search, uint64_t task)
{
	struct kernel_view *view = search->view;
	uint64_t submitter = kernel_get(view, task, K_TASK_URING);
	uint64_t files[REGISTERED_RINGS];

	if (!add_to_set(search->owners, submitter))
		return;
	add_to_set(search->owners, task);
	kernel_read(view, kernel_at(submitter, K_SUBMITTER_RINGS), files, sizeof(files));
	for (size_t i = 0; i < REGISTERED_RINGS; i++)
		add_to_set(search->rings, kernel_get(view, files[i], K_FILE_PRIVATE));

	uint64_t per_cpu = kernel_get(view, submitter, K_SUBMITTER_USES_PER_CPU);
	search->unfound += !per_cpu + kernel_sum(view, per_cpu, sizeof(int32_t)) +
			   (int64_t)kernel_get(view, submitter, K_SUBMITTER_USES) -
			   (int32_t)kernel_get32(view, submitter, K_SUBMITTER_SPARE_USES);
}

/* Requests move on meanwhile, so places are read in the order in which they pass through them. */
uint64_t uring_roots_find(struct kernel_view *view, const GArray *tasks, const GArray *files,
			  GArray *words)
{
	g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) rings = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) requests = g_hash_table_new(NULL, NULL);
	struct uring_search search = { view, words, owners, rings, requests, 0 };

	if (files->len && !kernel_has(K_TASK_URING))
		return files->len;
	FOR_EACH(const uint64_t, file, files)
		add_to_set(rings, kernel_get(view, *file, K_FILE_PRIVATE));
	FOR_EACH(const uint64_t, task, tasks)
		add_submitter(&search, *task);

	g_autoptr(GList) each = g_hash_table_get_keys(rings);
	for (const GList *ring = each; ring; ring = ring->next) {
		add_unsubmitted(&search, GPOINTER_TO_SIZE(ring->data));
		add_waiting(&search, GPOINTER_TO_SIZE(ring->data));
	}
	for (guint i = 0; each && i < tasks->len; i++)
		add_thread(&search, g_array_index(tasks, uint64_t, i));
	for (const GList *ring = each; ring; ring = ring->next)
		add_completed(&search, GPOINTER_TO_SIZE(ring->data));
	return MAX(search.unfound, 0);
}
