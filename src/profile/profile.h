/* profile/profile.h: the sink that keeps the live set and the figures for each stack.
 *
 * A profile covers one program in one process. Given events with several pids it adds those
 * processes together: each has its own addresses, and they share stacks.
 * A process's EVENT_END comes after all its other events, except that stacks may still be named.
 * It does no I/O and reads no clock. Not thread-safe: only the drain calls it. */
#pragma once
#include "base/allowance.h"
#include "profile/event.h"
#include "snapshot/snapshot.h"

struct profile;

/* The allowance must outlive the profile. */
struct profile *profile_new(const struct coverage *coverage, uint64_t start_ns,
			    struct allowance *allowance);
void profile_free(struct profile *profile); /* accepts NULL */
DEFINE_AUTO(struct profile, profile_free)

struct sink *profile_sink(struct profile *profile);
void profile_flush(struct profile *profile); /* applies the events that the sink has queued */

/* Takes ownership of the finished count of a look at one of its processes. */
struct kind_count;
void profile_add_kinds(struct profile *profile, uint32_t pid, struct kind_count *count);

uint64_t profile_start_ns(const struct profile *profile);

/* The stack_key for a process's stack id; that of no frames if the id is not named. */
uint64_t profile_key_of_stack(const struct profile *profile, uint32_t pid, uint64_t id);
/* It has no id. `frames`, an array of struct frame, is overwritten with its frames. */
struct stack_event profile_stack_of_key(const struct profile *profile, uint64_t key,
					GArray *frames);

/* The touched pages of a process that are due for a check: all of them, or else the new ones and
 * the next few of the rest. A new array of struct page_check in rising order, or NULL if there are
 * none. Until it comes back in an EVENT_PAGES_CHECKED, no others are due. */
GArray *profile_pages_to_check(struct profile *profile, uint32_t pid, bool all);

/* Takes a snapshot in steps of a few milliseconds at most. Events may be delivered between steps.
 * The snapshot is of one moment all the same. A profile has one survey at a time, which is
 * stepped to its end unless the profile is freed first. */
struct survey;

struct survey *survey_begin(struct profile *profile, uint64_t now_ns);
bool survey_step(struct survey *survey); /* true when there is no step left */

/* Frees the survey. It no longer touches the profile, so any thread may call it.
 * The snapshot lacks what a profile cannot know: who the process is, how it ended, its cgroup,
 * the slowdown, warnings and names. `frames` gets the struct frame behind each location index. */
struct process_snapshot *survey_finish(struct survey *survey, GArray **frames);
