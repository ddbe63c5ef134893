#include "unwind/copies.h"

#include "base/collections.h"

struct thread_copy {
	__u64 stack_id;
	GPtrArray *chunks;
	GPtrArray *base; /* the chunks of the copy before; NULL where one was moved to this one */
	struct claim claim; /* as of the last finish */
	unsigned age;
};

struct stack_copies {
	GHashTable *by_tid;
	struct quota *quota;
};

static void free_copy(void *data)
{
	struct thread_copy *copy = data;
	claim_release(&copy->claim);
	g_ptr_array_unref(copy->chunks);
	g_ptr_array_unref(copy->base);
	g_free(copy);
}

struct stack_copies *stack_copies_new(struct quota *quota)
{
	return NEW(struct stack_copies, g_hash_table_new_full(NULL, NULL, NULL, free_copy), quota);
}

void stack_copies_free(struct stack_copies *copies)
{
	g_hash_table_unref(copies->by_tid);
	g_free(copies);
}

static struct thread_copy *copy_of(struct stack_copies *copies, guint tid, __u64 stack_id)
{
	struct thread_copy *copy = g_hash_table_lookup(copies->by_tid, GUINT_TO_POINTER(tid));
	if (!copy) {
		copy = NEW(struct thread_copy, .claim.quota = copies->quota);
		copy->chunks = g_ptr_array_new_with_free_func(g_free);
		copy->base = g_ptr_array_new_with_free_func(g_free);
		g_hash_table_insert(copies->by_tid, GUINT_TO_POINTER(tid), copy);
	}
	if (copy->stack_id != stack_id) {
		GPtrArray *spare = copy->base;
		g_ptr_array_set_size(spare, 0);
		copy->base = copy->chunks;
		copy->chunks = spare;
		copy->stack_id = stack_id;
		copy->age = 0;
	}
	return copy;
}

void stack_copies_add(struct stack_copies *copies, struct hw_chunk_record *chunk)
{
	g_ptr_array_add(copy_of(copies, chunk->header.tid, chunk->stack_id)->chunks, chunk);
}

static bool starts_run(const GPtrArray *base, guint first, const struct hw_unchanged_record *run)
{
	__u64 address = run->end - run->chunks * HW_CHUNK_BYTES;
	__u64 hash_sum = 0;

	for (guint i = first; address != run->end; i++, address += HW_CHUNK_BYTES) {
		const struct hw_chunk_record *chunk = i < base->len ? base->pdata[i] : NULL;
		if (!chunk || chunk->address != address)
			return false;
		hash_sum += chunk->hash;
	}
	return hash_sum == run->hash_sum;
}

void stack_copies_keep(struct stack_copies *copies, const struct hw_unchanged_record *unchanged)
{
	struct thread_copy *copy = copy_of(copies, unchanged->header.tid, unchanged->stack_id);

	for (guint first = 0; first < copy->base->len; first++) {
		if (!starts_run(copy->base, first, unchanged))
			continue;
		for (guint i = first; i < first + unchanged->chunks; i++)
			g_ptr_array_add(copy->chunks, g_steal_pointer(&copy->base->pdata[i]));
		return;
	}
}

const GPtrArray *stack_copies_of(struct stack_copies *copies, const struct hw_stack_record *stack)
{
	return copy_of(copies, stack->header.tid, stack->id)->chunks;
}

void stack_copies_finish(struct stack_copies *copies, const struct hw_stack_record *stack)
{
	struct thread_copy *copy = copy_of(copies, stack->header.tid, stack->id);

	g_ptr_array_set_size(copy->base, 0);
	claim_release(&copy->claim);
	if (!claim_grow(&copy->claim, copy->chunks->len * sizeof(struct hw_chunk_record)))
		g_hash_table_remove(copies->by_tid, GUINT_TO_POINTER(stack->header.tid));
}

static gboolean grows_too_old(void *tid G_GNUC_UNUSED, void *data, void *calls)
{
	struct thread_copy *copy = data;
	return ++copy->age > GPOINTER_TO_UINT(calls);
}

void stack_copies_age(struct stack_copies *copies, unsigned calls)
{
	g_hash_table_foreach_remove(copies->by_tid, grows_too_old, GUINT_TO_POINTER(calls));
}
