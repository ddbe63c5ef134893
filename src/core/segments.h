/* core/segments.h: which part of a core file holds which addresses. Private to this folder. */
#pragma once
#include "base/cleanup.h"
#include "base/error.h"
#include "memory/spans.h"

/* No process has an address this high, so no sum of sizes overflows. */
#define CORE_ADDRESS_LIMIT (UINT64_C(1) << 57)

struct core_segment {
	uint64_t start; /* these two come first, as in a struct span */
	uint64_t end;
	uint64_t offset;
	uint64_t dumped_bytes;	/* from the start */
	uint64_t present_bytes; /* of those, the whole pages that the file still has */
	uint32_t flags;		/* PF_* */
};

struct core_segments {
	int fd;
	int64_t modified_ns; /* since the Unix epoch */
	GArray *list;	     /* struct core_segment, in address order and with no overlaps */
	GByteArray *notes;
	uint64_t cut_bytes;
	bool is_gcore; /* so what was not dumped has no segment, and every segment is readable */
};

/* An error says what the file is, if it is no core that heapwatch can read. */
int core_segments_open(const char *path, struct error *err, struct core_segments **out);
void core_segments_close(struct core_segments *segments); /* accepts NULL */
DEFINE_AUTO(struct core_segments, core_segments_close)

/* Returns how many bytes it gave, all from one segment: 0 if the core has none at the address. */
size_t core_segments_read(const struct core_segments *segments, uint64_t address, void *bytes,
			  size_t count);
