/* Each test writes pointers into a stopped child, which has none of its own to the blocks. */
#include <criterion/criterion.h>
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/page.h"
#include "fixtures/scanned.h"
#include "leaks/reach.h"
#include "leaks/scan.h"
#include "leaks/stacks.h"
#include "memory/live_memory.h"
#include "memory/mem_file.h"
#include "memory/pagemap.h"
#include "proc/files.h"
#include "ptrace/hold.h"

/* Block i has stack i and was born at time i. */
#define BLOCKS 3
#define BLOCK_BYTES 40
#define BLOCK_STRIDE 256

static struct scanned_places places;
static struct held_thread thread;
static struct reach *reach;
static struct error err;

static void start_child(void)
{
	int ends[2], status;
	cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
	pid_t child = fork();
	if (child == 0) {
		dup2(ends[1], STDOUT_FILENO);
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execl(SCANNED_PROGRAM, SCANNED_PROGRAM, NULL);
		_exit(1);
	}
	cr_assert_gt(child, 0);
	thread = (struct held_thread){ .tid = child, .vector_registers = g_bytes_new(NULL, 0) };
	close(ends[1]);

	cr_assert(waitpid(child, &status, 0) == child && WIFSTOPPED(status), "at its exec");
	ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL);
	ptrace(PTRACE_CONT, child, 0, 0);
	cr_assert(waitpid(child, &status, 0) == child && WIFSTOPPED(status), "at its SIGSTOP");
	cr_assert_eq(read(ends[0], &places, sizeof(places)), sizeof(places));
	close(ends[0]);

	struct iovec registers = { &thread.registers, sizeof(thread.registers) };
	cr_assert_eq(ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &registers), 0);
}

static void end_child(void)
{
	if (!thread.tid)
		return;
	kill((pid_t)thread.tid, SIGKILL);
	waitpid((pid_t)thread.tid, NULL, 0);
	g_bytes_unref(thread.vector_registers);
	reach_free(reach);
}

TestSuite(scan, .init = start_child, .fini = end_child);

/* Not at the start of the heap, to which the child does have a pointer. */
static uint64_t block(uint64_t index)
{
	return places.heap + (index + 1) * BLOCK_STRIDE;
}

static void put(uint64_t address, uint64_t pointer)
{
	AUTO(close) int memory = proc_open(thread.tid, "mem", O_RDWR);
	cr_assert(memory_write(memory, address, &pointer, sizeof(pointer)));
}

static int try_scan(const struct footprint *footprint, uint64_t max_memory_bytes)
{
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct held_thread));
	g_autoptr(GArray) code = g_array_new(FALSE, FALSE, sizeof(struct mapped_code));
	struct block_list list = { .blocks = g_new(struct listed_block, BLOCKS),
				   .count = BLOCKS,
				   .stacks =
					   g_array_new(FALSE, TRUE, sizeof(struct listed_stack)) };
	g_autoptr(GArray) none = ARRAY_OF(struct span);
	AUTO(memory_view_close) struct memory_view *memory = NULL;
	struct nodes nodes = { &list, .footprint = footprint };
	struct graph graph = { 0 };

	g_array_set_size(list.stacks, BLOCKS);
	for (unsigned i = 0; i < BLOCKS; i++)
		list.blocks[BLOCKS - 1 - i] = (struct listed_block){
			.address = block(i), .born_ns = i, .size_bytes = BLOCK_BYTES, .stack = i
		};
	cr_assert_eq(live_memory_of_stopped(thread.tid, &err, &memory), 0, "%s", err.text);
	nodes_begin(&nodes, memory);
	nodes_join(&nodes, &(struct block_table){ 0 }, none, none);

	struct scan scan = { memory,
			     nodes.blocks,
			     none,
			     none,
			     g_array_append_val(threads, thread),
			     &nodes,
			     .max_memory_bytes = max_memory_bytes };
	int rc = scan_run(&scan, &err, &graph);
	if (rc == 0) {
		scan_finish(&scan, &graph, code);
		reach_free(reach);
		reach = reach_new(&graph, &nodes, UINT64_MAX);
	}
	graph_clear(&graph);
	nodes_clear(&nodes);
	block_list_clear(&list);
	return rc;
}

/* `expected` has a letter for each block: Reachable, leaked Directly or leaked Indirectly. */
static void expect_scan(const struct footprint *footprint, const char *expected)
{
	cr_assert_eq(try_scan(footprint, 1 << 20), 0, "%s", err.text);
	g_autoptr(GArray) tally = reach_tally(reach, (bool[BLOCKS]){ 0 });
	g_autoptr(GString) found = g_string_new(NULL);

	for (guint i = 0; i < tally->len; i++) {
		const struct stack_leaks *stack = &g_array_index(tally, struct stack_leaks, i);
		g_string_append(found, stack->reachable_bytes == BLOCK_BYTES ? "R" : "");
		g_string_append(found, stack->leaked.bytes == BLOCK_BYTES ? "D" : "");
		g_string_append(found, stack->leaked.indirect_bytes == BLOCK_BYTES ? "I" : "");
	}
	cr_expect_str_eq(found->str, expected, "found %s, not %s", found->str, expected);
}

static void expect_holder(uint32_t index, enum root_kind kind, uint64_t place, uint32_t via)
{
	for (guint i = 0; i < reach->samples->len; i++) {
		const struct holder_samples *samples =
			&g_array_index(reach->samples, struct holder_samples, i);
		if (samples->stack != index)
			continue;
		cr_expect_eq(root_kind(samples->chains[0].root), kind);
		cr_expect_eq(root_place(samples->chains[0].root), place);
		cr_expect_eq(samples->chains[0].via, via);
		return;
	}
	cr_expect_fail("block %u has no holder", index);
}

Test(scan, blocks_that_nothing_points_to_are_leaked)
{
	expect_scan(NULL, "DDD");
}

Test(scan, a_global_holds_a_block)
{
	put(places.global, block(1));
	expect_scan(NULL, "DRD");
	expect_holder(1, ROOT_GLOBAL, places.global, NO_STACK);
}

Test(scan, a_stack_holds_a_block)
{
	put(places.local, block(1));
	expect_scan(NULL, "DRD");
	expect_holder(1, ROOT_THREAD, thread.tid, NO_STACK);
}

Test(scan, a_register_holds_a_block)
{
	memcpy(&thread.registers, &(uint64_t){ block(2) }, sizeof(uint64_t));
	expect_scan(NULL, "DDR");
	expect_holder(2, ROOT_REGISTER, thread.tid, NO_STACK);
}

Test(scan, of_several_holders_a_global_is_named)
{
	memcpy(&thread.registers, &(uint64_t){ block(0) }, sizeof(uint64_t));
	put(places.local, block(0));
	put(places.global, block(0));
	expect_scan(NULL, "RDD");
	expect_holder(0, ROOT_GLOBAL, places.global, NO_STACK);
}

Test(scan, a_pointer_to_any_byte_or_the_end_holds_a_block_and_one_further_does_not)
{
	put(places.global, block(1) + 17);
	expect_scan(NULL, "DRD");
	put(places.global, block(1) + BLOCK_BYTES);
	expect_scan(NULL, "DRD");
	put(places.global, block(1) + BLOCK_BYTES + 1);
	expect_scan(NULL, "DDD");
}

Test(scan, a_block_holds_another_also_by_a_tagged_or_unaligned_pointer)
{
	put(places.global, block(2));
	put(block(2) + 8, block(0) | 0xbeefULL << 48);
	put(block(0) + 3, block(1));
	expect_scan(NULL, "RRR");
	expect_holder(0, ROOT_GLOBAL, places.global, 2);
	expect_holder(1, ROOT_GLOBAL, places.global, 0);
}

Test(scan, what_only_a_leaked_block_points_to_is_leaked_indirectly)
{
	put(block(2), block(0));
	expect_scan(NULL, "IDD");
}

Test(scan, of_a_lost_cycle_the_oldest_block_is_leaked_directly)
{
	for (unsigned i = 0; i < BLOCKS; i++)
		put(block((i + 1) % BLOCKS), block(i));
	expect_scan(NULL, "DII");
}

Test(scan, a_pointer_below_the_stack_pointer_and_its_red_zone_is_stale)
{
	uint64_t live = registers_stack_pointer(&thread.registers) - RED_ZONE_BYTES;

	put(live, block(0));
	put(live - sizeof(uint64_t), block(1));
	expect_scan(NULL, "RDD");
}

Test(scan, a_pointer_in_freed_memory_is_stale_only_if_that_is_known_to_be_free)
{
	struct allowance allowance = { .limit_bytes = 1 << 20 };
	AUTO(footprint_free) struct footprint *footprint = footprint_new(&allowance, false);
	const uint64_t freed = block(BLOCKS), never_allocated = block(BLOCKS + 1);

	footprint_see(footprint, &(struct event){ .kind = EVENT_ALLOC,
						  .block.address = freed,
						  .block.size_bytes = BLOCK_BYTES });
	put(freed, block(0));
	put(never_allocated, block(1));
	expect_scan(footprint, "DRD");
	expect_holder(1, ROOT_UNTRACKED, never_allocated, NO_STACK);
	expect_scan(NULL, "RRD");
}

Test(scan, a_shared_page_that_the_process_never_touched_holds_a_block)
{
	AUTO(close)
	int file = open(proc_path(thread.tid, "fd/%d", (int)places.shared).text, O_RDWR);

	cr_assert(memory_write(file, 64, &(uint64_t){ block(1) }, sizeof(uint64_t)));
	/* Only root may open the file behind a mapping. */
	expect_scan(NULL, geteuid() == 0 ? "DRD" : "DDD");
	cr_expect(geteuid() == 0 || reach->doubt);
}

Test(scan, makes_no_page)
{
	size_t count = SCANNED_HEAP_BYTES / page_bytes();
	g_autofree uint64_t *entries = g_new(uint64_t, count);
	AUTO(close) int pagemap = proc_open(thread.tid, "pagemap", O_RDONLY);

	put(places.global, block(0));
	expect_scan(NULL, "RDD");
	cr_assert(pagemap_read(pagemap, places.heap, count, entries));
	for (size_t i = 0; i < count; i++)
		cr_assert_not(entries[i] & PAGEMAP_EXISTS);
}

Test(scan, is_refused_if_the_pointers_pass_the_memory_limit)
{
	const uint64_t bytes = sizeof(uint32_t) + sizeof(struct root_pointer);

	put(places.global, block(0));
	put(block(0), block(1));
	cr_expect_eq(try_scan(NULL, bytes - 1), -ENOMEM);
	cr_expect(strstr(err.text, "raise --max-memory"));
	cr_expect_eq(try_scan(NULL, bytes), 0);
}
