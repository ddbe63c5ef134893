/* support/made_core.h: the bytes of a core, laid out as the kernel or gcore would. */
#pragma once
#include <elf.h>
#include <glib.h>
#include <stdbool.h>

/* Of the sample process. Each is the number of a page. */
enum made_core_page {
	PROGRAM_PAGE = 0x400, /* its header; then a page of code, and one of variables */
	BREAK_PAGE = 0x500,   /* four pages, of which the second is all zeros */
	SHARED_PAGE = 0x600,  /* one page that is dumped */
	OMITTED_PAGE = 0x700, /* two of a file in /dev/shm, which are not */
	GUARD_PAGE = 0x800,
	UNTOUCHED_PAGE = 0x801,
	VDSO_PAGE = 0x900,
	STACK_PAGE = 0xa00,
	EXTRA_PAGE = 0x1000, /* and every second page from here on */
};

#define MADE_CORE_PROGRAM "/opt/svc/bin/svc"

struct made_core {
	bool is_gcore;
	bool without_anonymous; /* as under a coredump_filter of 0x32 */
	unsigned extra_segments;
};

/* Process 42, "svc --name 'a b'", with two threads, dead of SIGSEGV. Each word of its break that
 * is not zero holds its own address. */
GByteArray *made_core(struct made_core options);

/* The first page of the sample's program, if `build` is 1. */
GByteArray *made_program_page(uint8_t build);
