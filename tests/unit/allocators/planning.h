/* planning.h: plans for files on disk, and for tiny libraries made in memory. */
#pragma once
#include <glib.h>

#include "allocators/plan.h"

#define SYSTEM_LIBRARIES "/usr/lib/x86_64-linux-gnu/"

int plan_path(const char *path, const char *prefix, struct error *err, struct plan **out);
struct plan *must_plan_path(const char *path); /* NULL if it has no allocator */
const char *explain_path(const char *path);

/* In a tiny library, functions start this far apart, with int3 between them. */
#define FUNCTION_BYTES 0x40
#define MAX_FUNCTIONS 8

struct function {
	/* With spaces between aliases, and "*" before an IFUNC; "" for none. NULL ends a list. */
	const char *names;
	const char *hex; /* the code, as "48 89 fb" */
};

GByteArray *tiny_library(const struct function *functions);
int plan_image(const GByteArray *image, const char *prefix, struct error *err, struct plan **out);

/* A plan's entries in order of offset, as "malloc+3 alloc size=rsi; free+0 free pointer=rdi
 * stepped", then its warnings after " | ". Or the error, or "none". Release it with g_free. */
char *describe_plan(const struct function *functions, const char *prefix);

/* The same for all the probes of the first function, with its exits. */
char *describe_first(const struct function *functions);

/* What is wrong with one probe of the plan for this image, or NULL. */
const char *probe_fault(const struct plan *plan, size_t index, const uint8_t *image, size_t size);

#define FUNCTIONS(...) ((const struct function[]){ __VA_ARGS__, { 0 } })

#define EXPECT_PLAN(prefix, expected, ...)                                                         \
	do {                                                                                       \
		g_autofree char *described_ = describe_plan(FUNCTIONS(__VA_ARGS__), prefix);       \
		cr_expect_str_eq(described_, expected, "got: %s", described_);                     \
	} while (0)
