/* ptrace/seccomp.h: what a thread's seccomp filters would do with a system call. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct seccomp_question {
	uint32_t number;
	uint64_t arguments[6];
	unsigned known; /* a bit for each argument; the others, and the address, may be anything */
};

/* The programs of a thread that we hold, as GBytes, or NULL if they cannot be read. */
GPtrArray *seccomp_read_filters(uint32_t tid);

/* Whether each of those certainly lets the call through. */
bool seccomp_all_allow(const GPtrArray *programs, const struct seccomp_question *question);

/* Whether one program certainly lets the call through. */
bool seccomp_allows(GBytes *program, const struct seccomp_question *question);

/* Whether a thread that we hold has a filter that forbids the call, or one that cannot be read. */
bool seccomp_may_forbid(uint32_t tid, uint32_t number);
