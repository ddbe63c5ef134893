/* look/account.h: whose each resident byte of a process is. */
#pragma once
#include "snapshot/look.h"
#include "walkers/walker.h"

struct arena_account;

struct page_account {
	const struct memory_view *memory;
	const char *allocator; /* whose arenas are being told of */
	GPtrArray *arenas;
	struct arena_account *current;
	int64_t unread_bytes;	    /* resident or not */
	struct span known_resident; /* the run that the last piece lay in */
	int64_t in_use_bytes;	    /* of the current arena, and not yet added to it */
};

void account_init(struct page_account *account, const struct memory_view *memory);
void account_clear(struct page_account *account);

/* As a walk tells of them. */
void account_add_arena(struct page_account *account, struct arena_facts facts);
void account_add_area(struct page_account *account, struct span area, uint32_t arena);
void account_add_piece(struct page_account *account, enum piece_kind kind, struct span piece);

static inline void account_add_block(struct page_account *account, struct span block)
{
	if (block.start >= account->known_resident.start &&
	    block.end <= account->known_resident.end)
		account->in_use_bytes += (int64_t)(block.end - block.start);
	else
		account_add_piece(account, PIECE_BLOCK, block);
}

/* Each is an array of spans in address order. A byte goes to the first that has it. */
struct claims {
	const GArray *heap_areas;
	const GArray *stacks;
	const GArray *modules;
};

/* Fills in the look's rss_bytes, resident and arenas. */
void account_finish(struct page_account *account, struct claims claims, struct look *look);
