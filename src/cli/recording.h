/* cli/recording.h: the snapshots of a capture, or of event logs that are replayed together. */
#pragma once
#include "cli/options.h"
#include "snapshot/moments.h"

struct recording {
	const char *name;
	GArray *moments;	       /* struct moment, oldest first; never empty */
	struct capture_reader *reader; /* NULL for event logs, which have `snapshots` instead */
	GPtrArray *snapshots;
};

/* Tells the kinds of file apart by their content, and refuses options that cannot apply. */
int recording_open(const char *const *paths, size_t count, const struct options *options,
		   bool with_history, struct error *err, struct recording **out);
void recording_close(struct recording *recording);
DEFINE_AUTO(struct recording, recording_close)

int recording_load(struct recording *recording, size_t index, enum snapshot_detail detail,
		   struct error *err, struct snapshot **out);
