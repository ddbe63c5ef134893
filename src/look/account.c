#include "look/account.h"

#include "memory/live_memory.h"
#include "proc/fields.h"

/* A damaged heap can name any number. */
#define MOST_ARENAS 4096

struct arena_account {
	struct arena_stats stats; /* allocator_bytes has all of its areas until the end */
	int64_t unread_bytes;
};

void account_init(struct page_account *account, const struct memory_view *memory)
{
	*account =
		(struct page_account){ memory, .arenas = g_ptr_array_new_with_free_func(g_free) };
}

void account_clear(struct page_account *account)
{
	g_ptr_array_unref(account->arenas);
}

static int compare_arenas(const void *left, const void *right)
{
	const struct arena_stats *a = *(void *const *)left, *b = *(void *const *)right;
	return strcmp(a->allocator, b->allocator) ?: COMPARE(a->number, b->number);
}

static struct arena_account *find_arena(struct page_account *account, uint32_t number)
{
	struct arena_stats wanted = { account->allocator, MIN(number, MOST_ARENAS), NOT_MEASURED,
				      .decay_ms = NOT_MEASURED };
	const void *key = &wanted;
	GPtrArray *arenas = account->arenas;
	void **found =
		arenas->len ? bsearch(&key, arenas->pdata, arenas->len, sizeof(key), compare_arenas)
			    : NULL;
	if (found)
		return *found;

	struct arena_account *arena = NEW(struct arena_account, .stats = wanted);
	g_ptr_array_add(arenas, arena);
	g_ptr_array_sort(arenas, compare_arenas);
	return arena;
}

void account_add_arena(struct page_account *account, struct arena_facts facts)
{
	struct arena_stats *arena = &find_arena(account, facts.number)->stats;

	arena->threads = facts.threads < 0 ? NOT_MEASURED : facts.threads;
	arena->decay_ms = facts.decay_ms < -1 ? NOT_MEASURED : facts.decay_ms;
}

static int64_t overlap(const GArray *spans, struct span range)
{
	return spans && spans->len ? (int64_t)spans_overlap(spans, range) : 0;
}

static int64_t resident_bytes(struct page_account *account, struct span range)
{
	struct span *known = &account->known_resident;

	if (range.start < known->start || range.end > known->end) {
		const struct span *run = spans_find(account->memory->resident, range.start);
		if (!run || range.end > run->end)
			return overlap(account->memory->resident, range);
		*known = *run;
	}
	return (int64_t)(range.end - range.start);
}

static void settle_blocks(struct page_account *account)
{
	if (account->current)
		account->current->stats.resident.heap_in_use_bytes += account->in_use_bytes;
	account->in_use_bytes = 0;
}

void account_add_area(struct page_account *account, struct span area, uint32_t arena)
{
	settle_blocks(account);
	if (!account->current || account->current->stats.number != arena ||
	    account->current->stats.allocator != account->allocator)
		account->current = find_arena(account, arena);

	struct resident *resident = &account->current->stats.resident;
	resident->allocator_bytes += resident_bytes(account, area);
	resident->huge_page_bytes += overlap(account->memory->huge, area);
	resident->swapped_bytes += overlap(account->memory->swapped, area);
}

void account_add_piece(struct page_account *account, enum piece_kind kind, struct span piece)
{
	struct resident *resident = &account->current->stats.resident;
	int64_t bytes = resident_bytes(account, piece);

	if (kind == PIECE_BLOCK) {
		resident->heap_in_use_bytes += bytes;
	} else if (kind == PIECE_UNREAD) {
		account->current->unread_bytes += bytes;
		account->unread_bytes += (int64_t)(piece.end - piece.start);
	} else {
		resident->heap_free_bytes += bytes;
		resident->returnable_bytes += kind == PIECE_RETURNABLE ? bytes : 0;
		resident->huge_free_bytes += overlap(account->memory->huge, piece);
	}
}

static void add_arenas(struct page_account *account, struct look *look)
{
	struct resident *all = &look->resident;

	settle_blocks(account);
	FOR_EACH_POINTER(const struct arena_account, arena, account->arenas) {
		struct arena_stats stats = arena->stats;
		struct resident *own = &stats.resident;

		own->allocator_bytes -=
			own->heap_in_use_bytes + own->heap_free_bytes + arena->unread_bytes;
		all->heap_in_use_bytes += own->heap_in_use_bytes;
		all->heap_free_bytes += own->heap_free_bytes;
		all->allocator_bytes += own->allocator_bytes;
		all->other_bytes += arena->unread_bytes;
		all->returnable_bytes += own->returnable_bytes;
		all->huge_free_bytes += own->huge_free_bytes;
		if (!account->memory->huge)
			own->huge_page_bytes = own->huge_free_bytes = NOT_MEASURED;
		if (account->memory->is_core)
			own->swapped_bytes = NOT_MEASURED;
		stats.allocator = look_keep_name(look, stats.allocator);
		g_array_append_val(look->arenas, stats);
	}
}

/* Takes what `claimed` has out of `rest`, and returns how much that was. */
static int64_t take(GArray **rest, const GArray *claimed)
{
	g_autoptr(GArray) before = *rest;

	*rest = spans_subtract(before, claimed);
	return (int64_t)(spans_bytes(before) - spans_bytes(*rest));
}

/* A file that is only read is in the page cache once, however it is mapped. */
static bool is_shared_memory(const struct map_entry *region)
{
	return region->is_shared && (region->is_writable || !region->is_file ||
				     g_str_has_prefix(region->path, "/dev/") ||
				     g_str_has_prefix(region->path, "/SYSV") ||
				     g_str_has_prefix(region->path, "/memfd:"));
}

static void add_regions(const struct memory_view *memory, const GArray *rest,
			struct resident *resident)
{
	FOR_EACH(const struct map_entry, region, memory->regions) {
		int64_t own_bytes = overlap(rest, (struct span){ region->start, region->end });
		int64_t file_bytes = (int64_t)region->file_page_bytes;

		if (region->is_device || live_memory_is_gate(region)) {
			resident->other_bytes += own_bytes + file_bytes;
			continue;
		}
		resident->mapped_bytes += own_bytes;
		*(is_shared_memory(region) ? &resident->shared_bytes : &resident->file_bytes) +=
			file_bytes;
	}
}

/* Pagemap takes guard pages for swapped ones, so the kernel's own count is better. */
static int64_t swapped_bytes(const struct memory_view *memory)
{
	g_autofree char *status = fields_read(memory->directory_fd, "status", NULL);
	return fields_find(status, "VmSwap:") ? (int64_t)fields_bytes(status, "VmSwap:")
					      : NOT_MEASURED;
}

void account_finish(struct page_account *account, struct claims claims, struct look *look)
{
	const struct memory_view *memory = account->memory;
	struct resident *resident = &look->resident;
	g_autoptr(GArray) rest = spans_subtract(memory->resident, claims.heap_areas);

	*resident = (struct resident){ 0 };
	add_arenas(account, look);
	resident->stack_bytes = take(&rest, claims.stacks);
	resident->data_bytes = take(&rest, claims.modules);
	add_regions(memory, rest, resident);
	if (memory->is_core)
		resident->file_bytes = 0;
	look->rss_bytes = resident->heap_in_use_bytes + resident->heap_free_bytes +
			  resident->allocator_bytes + resident->stack_bytes +
			  resident->mapped_bytes + resident->data_bytes + resident->shared_bytes +
			  resident->file_bytes + resident->other_bytes;

	resident->swapped_bytes = memory->is_core ? NOT_MEASURED : swapped_bytes(memory);
	resident->huge_page_bytes =
		memory->huge ? (int64_t)spans_bytes(memory->huge) : NOT_MEASURED;
	if (!memory->huge || !look->arenas->len)
		resident->huge_free_bytes = NOT_MEASURED;
	if (memory->is_core)
		resident->file_bytes = NOT_MEASURED;
	if (!look->arenas->len) {
		resident->heap_in_use_bytes = resident->heap_free_bytes = NOT_MEASURED;
		resident->allocator_bytes = resident->returnable_bytes = NOT_MEASURED;
	}
}
