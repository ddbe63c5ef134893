#include "profile/census.h"

#include "base/page.h"
#include "profile/account.h"

#define PAGES_PER_ENTRY 64

struct page_bits {
	uint64_t key;
	uint64_t bits;
};

void census_begin(struct census_taker *taker, const struct coverage *coverage, uint64_t now_ns,
		  struct allowance *allowance, struct census *census)
{
	*taker = (struct census_taker){ .coverage = coverage, .now_ns = now_ns, .census = census };
	table_init(&taker->pages, sizeof(struct page_bits), allowance);
}

void census_end(struct census_taker *taker)
{
	table_clear(&taker->pages);
}

static bool claim_page(struct table *pages, uint64_t page)
{
	bool added;
	struct page_bits *entry = table_insert(pages, page / PAGES_PER_ENTRY, &added);
	uint64_t before = added ? 0 : entry->bits;

	entry->bits = before | 1ULL << page % PAGES_PER_ENTRY;
	return entry->bits != before;
}

/* Only a block's first and last pages can be shared with another. */
static int64_t pages_pinned(struct table *pages, const struct block *block)
{
	uint64_t size_bytes = block->size_bytes;
	uint64_t first = block->address / page_bytes();
	uint64_t further = (block->address % page_bytes() + MAX(size_bytes, 1) - 1) / page_bytes();
	int64_t count = claim_page(pages, first);

	if (further)
		count += (int64_t)further - 1 + claim_page(pages, first + further);
	return count;
}

void census_count(struct census_taker *taker, const struct block *block, struct live_count *live)
{
	struct census *census = taker->census;
	struct weight weight = block_weight(taker->coverage, block);
	uint64_t age_ns = time_between(block->born_ns, taker->now_ns);

	if (block->uncertain) {
		census->uncertain_blocks += weight.blocks;
		census->uncertain_bytes += weight.bytes;
		return;
	}
	uint64_t part = block->born_ns / (taker->now_ns / BIRTH_PARTS + 1);
	live->born_bytes[MIN(part, BIRTH_PARTS - 1)] += (double)weight.bytes;
	if (age_ns < taker->coverage->older_than_ns)
		return;

	live->blocks += weight.blocks;
	live->bytes += weight.bytes;
	live->oldest_age_ns = MAX(live->oldest_age_ns, age_ns);
	census->class_blocks[size_class_of(block->size_bytes)] += weight.blocks;
	if (!coverage_is_sampled(taker->coverage))
		census->pinned_page_bytes += pages_pinned(&taker->pages, block) * page_bytes();
	else
		live->variance += (double)weight.bytes * (double)weight.bytes *
				  (1 - block_chance(taker->coverage, block));
}

void live_count_add(struct live_count *sum, const struct live_count *other)
{
	sum->blocks += other->blocks;
	sum->bytes += other->bytes;
	sum->oldest_age_ns = MAX(sum->oldest_age_ns, other->oldest_age_ns);
	sum->variance += other->variance;
	for (unsigned i = 0; i < BIRTH_PARTS; i++)
		sum->born_bytes[i] += other->born_bytes[i];
}
