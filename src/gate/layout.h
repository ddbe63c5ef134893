/* gate/layout.h: what the gate's code, its stubs and its installer agree on.
 *
 * Each allocator's file gets one mapping of code: the header, the code of inside/, a stub for each
 * site, any wrappers of pymalloc, and the list of patches. All of a process's gates share one
 * mapping of tables, which are valid when they are all zero: a forked child gets them so, and a
 * detach leaves them so. */
#pragma once
#include <stdint.h>

#include "heapwatch/pace.h"

#define GATE_MAGIC 0x3765746167776800 /* changes with these structures and gate_patch */
#define GATE_CODE_BYTES (64 << 10)

/* How the gate reads the thread pointer. */
enum gate_thread_source {
	GATE_THREAD_UNKNOWN,	 /* every allocation takes the slow path */
	GATE_THREAD_IN_TLS,	 /* the cheapest, but it faults in a thread that has none */
	GATE_THREAD_IN_REGISTER, /* if cpu_has_thread_register */
};

struct gate_header {
	uint64_t magic;
	uint32_t before, after, trap; /* offsets of the routines in inside/entry.S */
	uint32_t patches, patch_count;
	uint32_t thread_source;
	uint64_t tables, counters, filter; /* addresses */
	uint32_t wrapping;		   /* an offset, or 0 if there is none */
	uint32_t padding;
};

#define GATE_WRAPPED_TABLES 2
#define GATE_WRAPPED_ARENA 4 /* after the functions of a table */

/* Addresses in a CPython; see wrapping.h. */
struct gate_wrapping {
	uint64_t tables[GATE_WRAPPED_TABLES];
	uint64_t arena_slot;
	uint64_t originals[GATE_WRAPPED_ARENA + 1], wrappers[GATE_WRAPPED_ARENA + 1];
	uint64_t code_start, code_end, data_start, data_end;
	uint64_t bias; /* from the file's own addresses */
};

#define GATE_LARGEST_OBJECT 512 /* pymalloc passes larger and empty blocks on to malloc */
#define GATE_SMALLEST_ARENA (256 << 10)

struct gate_settings {
	uint64_t sample_bytes; /* 0 samples nothing */
	uint64_t min_size_bytes, max_size_bytes;
	uint64_t seed;
	uint32_t session;     /* never 0 while a run uses the gate */
	uint32_t block_shift; /* the table has a place for each 2^this bytes of addresses */
	struct hw_pace pace;  /* if it has a shift, `sample_bytes` is only the coarsest interval */
};

/* The gate has no TLS, so a thread's counter is in a hash table, under its thread pointer. The top
 * bits of the product of that and this factor are its home. */
#define GATE_COUNTER_BITS 14
#define GATE_COUNTER_SHIFT 6
#define GATE_COUNTERS_OFFSET 4096 /* in the tables */
#define GATE_THREAD_FACTOR 0x9e3779b1U

/* The wrappers of pymalloc have counters that follow those, and have no owners. Threads with one
 * GIL can share any, so there the first serves them all. Otherwise each thread pointer picks one.
 */
#define GATE_OBJECT_COUNTERS 1024
#define GATE_COUNTERS ((1 << GATE_COUNTER_BITS) + GATE_OBJECT_COUNTERS)

/* So that heapwatch need not read them all, the gate notes the groups of counters that it uses. */
#define GATE_GROUP_COUNTERS 64
#define GATE_COUNTER_GROUPS (GATE_COUNTERS / GATE_GROUP_COUNTERS)
#define GATE_FIRST_OBJECT_GROUP ((1 << GATE_COUNTER_BITS) / GATE_GROUP_COUNTERS)

/* An owner's top byte has flags, any of which sends its thread's calls off the fast path. heapwatch
 * sets this one, with a write of that byte alone, to make a running thread notice a new pace. */
#define GATE_OWNER_FLAGS_SHIFT 56
#define GATE_OWNER_IS_RECALLED (1ULL << 61)
/* A counter with no owner gets this top byte in `bytes_left` instead, which makes it negative. */
#define GATE_LEFT_IS_RECALLED 0xc0

/* A call that may make others leaves its stack pointer as a mark, at the home of that stretch of
 * stack. It cannot be the thread's, since a fiber may be put aside within the call. */
#define GATE_STRETCH_SHIFT 13

struct gate_counter {
	uint64_t bytes_left; /* the call that takes it to 0 is sampled; 0 is not drawn yet */
	uint64_t owner;	     /* a thread pointer, or see inside/counters.h; 0 is none */
	uint64_t outer_sp;   /* not the owner's: see GATE_STRETCH_SHIFT */
	uint64_t slow_sp;    /* of the latest call that left the fast path */
	uint64_t random;
	uint64_t detours, left_at_home; /* of an owner whose home another has */
	uint64_t shift;			/* of the pace that `bytes_left` was drawn at */
};
_Static_assert(sizeof(struct gate_counter) == 1 << GATE_COUNTER_SHIFT, "a cache line each");

/* The filter counts sampled blocks by the KiB that they start in, modulo 4 GiB. So the part that
 * a heap uses is a thousandth of its size, and stays in the caches. */
#define GATE_FILTER_SHIFT 10
#define GATE_FILTER_BYTES (1U << (32 - GATE_FILTER_SHIFT))

/* A fine interval leaves samples in the very KiB where a program churns. So where the filter is not
 * 0, a second one is asked, which counts them by 16 bytes of addresses, modulo 2 MiB. */
#define GATE_FINE_FILTER_SHIFT 4
#define GATE_FINE_FILTER_BITS 17
#define GATE_FINE_FILTER_BYTES (1U << GATE_FINE_FILTER_BITS)

/* The table of sampled blocks keeps runs of places in the order of their addresses, so that a
 * small heap touches few of its pages. It has 2^GATE_SPARE_BITS places for each expected sample. */
#define GATE_BLOCK_BITS 21
#define GATE_RUN_BITS 12
#define GATE_SPARE_BITS 3
#define GATE_WINDOW 32 /* a block is within this many places of its own */

/* Under a pace, samples can be far denser than that table expects. Those that find their window
 * full go to hashed places: first in a small table, so that a few touch few pages. */
#define GATE_SMALL_SPILL (1 << 13)
#define GATE_LARGE_SPILL (1 << 16)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps cache lines apart */
struct gate_tables {
	struct gate_settings settings;
	_Alignas(64) uint64_t streams, turns, heap_calls;
	_Alignas(64) uint8_t used_groups[GATE_COUNTER_GROUPS];
	_Alignas(GATE_COUNTERS_OFFSET) struct gate_counter counters[GATE_COUNTERS];
	uint8_t filter[GATE_FILTER_BYTES];
	uint8_t fine_filter[GATE_FINE_FILTER_BYTES]; /* stubs expect it right after */
	/* Complemented, or a search for leaks would find a pointer to every sampled block.
	 * One from a heap that the call named has another top byte, which follows `heap_calls`. */
	uint64_t blocks[(1 << GATE_BLOCK_BITS) + GATE_WINDOW];
	uint64_t small_spill[GATE_SMALL_SPILL + GATE_WINDOW];
	uint64_t large_spill[GATE_LARGE_SPILL + GATE_WINDOW];
};

/* What a stub says of its function. Arguments count from 1, and 0 is none. */
union gate_call {
	struct {
		uint32_t kind : 3; /* enum hw_call */
		uint32_t size : 3, count : 3, pointer : 3;
		uint32_t nests : 1;   /* it may call others, which must not be sampled again */
		uint32_t counted : 1; /* the stub has taken the size from the counter */
		uint32_t heap : 3;
		uint32_t detail : 3;	  /* see HW_GATE_DETAIL_SHIFT */
		uint32_t frame_words : 8; /* from struct gate_pending to the return address */
		uint32_t wraps : 1;	  /* pymalloc; with no size or pointer, its arenas */
	};
	uint32_t word;
};

/* On the stack during a call whose result the gate wants. Operator new has only the first two,
 * and keeps `shift` in the top byte of its size. */
struct gate_pending {
	uint64_t stub_word;
	uint64_t size_bytes;
	uint64_t pointer;
	uint64_t heap;
	uint16_t sampled, released;
	uint32_t shift; /* of the pace that it was sampled at */
};
