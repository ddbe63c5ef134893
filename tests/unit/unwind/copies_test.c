#include <criterion/criterion.h>

#include "unwind/copies.h"

#define TID 7
#define AT(index) (0x7000 + (index) * (__u64)HW_CHUNK_BYTES)

static struct stack_copies *copies;

static void set_up(void)
{
	static struct quota quota = { .limit_bytes = 4 * sizeof(struct hw_chunk_record) };
	copies = stack_copies_new(&quota);
}

static void tear_down(void)
{
	stack_copies_free(copies);
}

TestSuite(copies, .init = set_up, .fini = tear_down);

/* A letter stands for a chunk's words, and is their hash. */
static void send(__u64 stack_id, int first, const char *letters)
{
	for (int i = 0; letters[i]; i++) {
		struct hw_chunk_record chunk = {
			{ .tid = TID }, stack_id, AT(first + i), letters[i], { letters[i] }
		};
		stack_copies_add(copies, g_memdup2(&chunk, sizeof(chunk)));
	}
}

static void keep(__u64 stack_id, int first, const char *letters)
{
	struct hw_unchanged_record run = { { .tid = TID }, stack_id, AT(first), 0, 0 };
	for (; letters[run.chunks]; run.end += HW_CHUNK_BYTES)
		run.hash_sum += letters[run.chunks++];
	stack_copies_keep(copies, &run);
}

static void expect_copy(guint tid, __u64 stack_id, const char *expected)
{
	struct hw_stack_record stack = { .header.tid = tid, .id = stack_id };
	const GPtrArray *chunks = stack_copies_of(copies, &stack);
	char letters[] = "....";

	for (guint i = 0; i < chunks->len; i++) {
		const struct hw_chunk_record *chunk = chunks->pdata[i];
		letters[(chunk->address - AT(0)) / HW_CHUNK_BYTES] = (char)chunk->words[0];
	}
	stack_copies_finish(copies, &stack);
	cr_expect_str_eq(letters, expected);
}

Test(copies, unchanged_chunks_pass_from_copy_to_copy)
{
	send(1, 1, "abc");
	expect_copy(TID, 1, ".abc");

	send(2, 0, "x");
	keep(2, 1, "a");
	send(2, 2, "y");
	keep(2, 3, "c");
	expect_copy(TID + 1, 9, "....");
	expect_copy(TID, 2, "xayc");

	keep(3, 2, "yc");
	expect_copy(TID, 3, "..yc");
}

Test(copies, a_lost_record_leaves_a_hole_and_no_stale_words)
{
	send(1, 0, "abcd");
	/* All of the second copy, "abXd", is lost. */
	keep(3, 0, "a");
	keep(3, 1, "bX");
	keep(3, 3, "d");
	expect_copy(TID, 3, "a..d");

	keep(4, 0, "abXd");
	expect_copy(TID, 4, "....");
}

Test(copies, a_run_past_the_last_copy_is_a_hole)
{
	send(1, 0, "ab");
	keep(2, 1, "bc");
	expect_copy(TID, 2, "....");
}

Test(copies, only_an_idle_thread_is_forgotten)
{
	send(1, 0, "ab");
	for (__u64 id = 2; id < 6; id++) {
		stack_copies_age(copies, 1);
		keep(id, 0, "ab");
		expect_copy(TID, id, "ab..");
	}
	stack_copies_age(copies, 1);
	stack_copies_age(copies, 1);
	keep(6, 0, "ab");
	expect_copy(TID, 6, "....");
}

Test(copies, a_copy_past_the_limit_serves_once_and_leaves_its_room)
{
	send(1, 0, "abcd");
	send(1, 0, "a");
	expect_copy(TID, 1, "abcd");
	keep(2, 1, "bcd");
	expect_copy(TID, 2, "....");

	send(3, 0, "abcd");
	expect_copy(TID, 3, "abcd");
	keep(4, 0, "abcd");
	expect_copy(TID, 4, "abcd");
}
