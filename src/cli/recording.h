/* cli/recording.h: the snapshots of a capture, or of event logs that are replayed together. */
#pragma once
#include "cli/options.h"
#include "snapshot/moments.h"

struct recording;

/* Tells the kinds of file apart by their content, and refuses options that cannot apply. */
int recording_open(const char *const *paths, size_t count, const struct options *options,
		   bool with_history, struct error *err, struct recording **out);
void recording_close(struct recording *recording);
DEFINE_AUTO(struct recording, recording_close)

const char *recording_name(const struct recording *recording);

/* struct moment, oldest first. Never empty. */
const GArray *recording_moments(const struct recording *recording);
int recording_load(struct recording *recording, size_t index, struct error *err,
		   struct snapshot **out);

/* Quicker, and may have only each process's own figures. */
int recording_outline(struct recording *recording, size_t index, struct error *err,
		      struct snapshot **out);
