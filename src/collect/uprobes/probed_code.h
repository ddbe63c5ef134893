/* collect/uprobes/probed_code.h: the probes of one mapping of a file, and what has become of their
 * pages. The kernel places a probe only in a file's own pages, and only while they are not
 * writable. */
#pragma once
#include "heapwatch/guard.h"
#include "modules/modules.h"
#include "symbols/file_view.h"

/* It borrows nothing from the module, which may have no user left. */
struct probed_code {
	uint64_t base; /* an offset in the file, plus this, is an address */
	struct hw_file_id file;
	char *path;
	struct bytes bytes; /* the file's */
	struct probe *probes;
	size_t probe_count;
};

struct probed_code *probed_code_new(const struct module *module, uint64_t base);
void probed_code_free(struct probed_code *code);
DEFINE_AUTO(struct probed_code, probed_code_free)

struct hw_guard probed_code_guard(const struct probed_code *code);

/* Whether these bytes are the file's from that offset, but for the probes' breakpoints. Returns
 * how many of them are. */
size_t probed_code_match(const struct probed_code *code, uint64_t file_offset, const uint8_t *bytes,
			 size_t length);

/* From the best to the worst. */
enum page_state {
	PAGES_OWN,	 /* the file's, executable and not writable */
	PAGES_COPIED,	 /* the same, but some are other memory */
	PAGES_UNSETTLED, /* some are writable, not executable or not mapped */
};

struct probed_pages {
	enum page_state state;
	bool can_run; /* one of them is executable */
};

struct probed_pages probed_code_pages(const struct probed_code *code, struct process *process);

/* Has a process map the file again over each copied page that has a probe and is still the same.
 * This stops it for a moment. */
void probed_code_map_back(const struct probed_code *code, struct process *process);
