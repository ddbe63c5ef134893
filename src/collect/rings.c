/* libbpf cannot look at a record without taking it, which merging needs. */
#include "collect/rings.h"

#include <linux/bpf.h>
#include <sys/mman.h>

#include "base/collections.h"
#include "base/page.h"

/* The producers read the consumer's position, so each store of it costs the target a cache miss. */
#define PUBLISH_BYTES 8192

struct ring_reader {
	uint64_t position;
	uint64_t *published;	  /* a page of its own */
	const uint64_t *produced; /* a page, and then the data, twice over so that nothing wraps */
};

struct rings {
	struct record_stream stream;
	uint32_t count;
	uint64_t bytes_each;
	struct ring_reader each[HW_MAX_RINGS];
};

static size_t readable_bytes(const struct rings *rings)
{
	return page_bytes() + 2 * rings->bytes_each;
}

static struct stream_mark rings_mark(const struct record_stream *stream)
{
	const struct rings *rings = (const struct rings *)stream;
	struct stream_mark mark = { 0 };

	for (uint32_t i = 0; i < rings->count; i++)
		mark.positions[i] = __atomic_load_n(rings->each[i].produced, __ATOMIC_ACQUIRE);
	return mark;
}

static bool rings_have_passed(const struct record_stream *stream, const struct stream_mark *mark)
{
	const struct rings *rings = (const struct rings *)stream;

	for (uint32_t i = 0; i < rings->count; i++) {
		if (rings->each[i].position < mark->positions[i])
			return false;
	}
	return true;
}

struct ring_head {
	struct ring_reader *ring;
	const struct hw_header *record;
	uint32_t length; /* with the kernel's flags */
};

/* The earliest record before `limit`. There is none while any ring's next is still being written,
 * since an earlier one may lie behind that. */
static struct ring_head earliest(struct rings *rings, const struct stream_mark *limit)
{
	struct ring_head best = { 0 };

	for (uint32_t i = 0; i < rings->count; i++) {
		struct ring_reader *ring = &rings->each[i];
		if (ring->position == limit->positions[i])
			continue;

		const char *start = (const char *)ring->produced + page_bytes() +
				    (ring->position & (rings->bytes_each - 1));
		uint32_t length = __atomic_load_n((const uint32_t *)start, __ATOMIC_ACQUIRE);
		struct ring_head head = { ring, (const void *)(start + BPF_RINGBUF_HDR_SZ),
					  length };
		if (head.length & BPF_RINGBUF_BUSY_BIT)
			return (struct ring_head){ 0 };
		if (head.length & BPF_RINGBUF_DISCARD_BIT)
			return head;
		if (!best.ring || head.record->time_ns < best.record->time_ns)
			best = head;
	}
	return best;
}

static void publish(struct ring_reader *ring)
{
	__atomic_store_n(ring->published, ring->position, __ATOMIC_RELEASE);
}

static uint32_t rings_read(struct record_stream *stream, uint32_t most, record_fn *on_record,
			   void *context)
{
	struct rings *rings = (struct rings *)stream;
	/* Whatever led to a record before the first mark is before the second. */
	struct stream_mark goal = rings_mark(stream);
	struct stream_mark limit = rings_mark(stream);
	uint32_t taken = 0;

	for (; taken < most && !rings_have_passed(stream, &goal); taken++) {
		struct ring_head head = earliest(rings, &limit);
		if (!head.ring)
			break;

		uint32_t bytes = head.length & ~BPF_RINGBUF_DISCARD_BIT;
		if (bytes == head.length)
			on_record(context, head.record, bytes);
		head.ring->position += BPF_RINGBUF_HDR_SZ + (bytes + 7) / 8 * 8;
		if (head.ring->position - *head.ring->published >= PUBLISH_BYTES)
			publish(head.ring);
	}
	for (uint32_t i = 0; taken && i < rings->count; i++)
		publish(&rings->each[i]);
	return taken;
}

struct record_stream *rings_map(const int *fds, uint32_t count, uint64_t bytes_each,
				volatile uint32_t *sleep)
{
	struct rings *rings =
		NEW(struct rings, { rings_read, rings_mark, rings_have_passed, sleep, fds, count },
		    .bytes_each = bytes_each);

	for (; rings->count < count; fds++) {
		struct ring_reader *ring = &rings->each[rings->count++];
		ring->published =
			mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, *fds, 0);
		ring->produced = mmap(NULL, readable_bytes(rings), PROT_READ, MAP_SHARED, *fds,
				      page_bytes());
		if (ring->published == MAP_FAILED || ring->produced == MAP_FAILED) {
			rings_free(&rings->stream);
			return NULL;
		}
	}
	return &rings->stream;
}

void rings_free(struct record_stream *stream)
{
	struct rings *rings = (struct rings *)stream;

	for (uint32_t i = 0; i < rings->count; i++) {
		const struct ring_reader *ring = &rings->each[i];
		if (ring->published != MAP_FAILED)
			munmap(ring->published, page_bytes());
		if (ring->produced != MAP_FAILED)
			munmap((void *)ring->produced, readable_bytes(rings));
	}
	g_free(rings);
}
