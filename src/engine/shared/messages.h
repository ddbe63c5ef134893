/* engine/shared/messages.h: all that the engine's threads say to each other.
 *
 * Each thread has a mailbox, and is given only those that it posts to. No thread calls another's
 * code or reads its state. Messages name an image or a profile by its id, and one about an id that
 * its receiver has forgotten is ignored.
 *
 * To post is to hand over the message and all that it owns; that never waits. To ask is to wait
 * until the receiver has filled in the answer. Nobody asks whoever may ask them: the drain and the
 * resolver ask nobody, the control thread and the looker ask those two, and other threads ask all
 * but the looker. */
#pragma once
#include "base/thread.h"
#include "collect/probing.h"
#include "collect/stream.h"
#include "profile/block_list.h"
#include "profile/kind_count.h"
#include "profile/range_list.h"
#include "ptrace/launch.h"

/* One program in one process, from attach or exec to exec, exit or detach. The drain makes it, it
 * never changes, and each thread keeps a copy beside its own state for it. */
struct image {
	uint32_t id;	      /* from 1, and never used again */
	uint32_t previous_id; /* what the process ran before its exec, or 0 */
	uint32_t profile_id;  /* its own id or, when merging, the first image's */
	uint32_t pid;
	uint32_t slot;
	uint32_t number; /* its hw_target's `image` */
	uint64_t salt;
	uint64_t start_ns;
	bool from_start;
	bool had_threads; /* more than one, at the attach */
	struct exec exec; /* what began it, if it has a previous one */
};

struct footprint;

/* To the drain. Each is read after every record that the streams held when it was sent. */

#define MOST_STREAMS 2

enum drain_message_kind {
	DRAIN_SYNC,	    /* nothing to do; asking it waits for all that came before */
	DRAIN_BIND,	    /* ask: begins a process's first image, which gets the slot's records */
	DRAIN_UNBIND,	    /* ask: later records of the slot are ignored */
	DRAIN_EVENT,	    /* for the image `id` */
	DRAIN_READINGS,	    /* owns `readings` */
	DRAIN_CHARGE,	    /* adds `bytes` to the memory that the profiles are counted as using */
	DRAIN_SURVEY,	    /* ask: of the profile `id` */
	DRAIN_LIST_BLOCKS,  /* ask: of the image `id`, which is stopped */
	DRAIN_LIST_TRACKED, /* the same for a look: it may be running, and the list may be partial
			     */
	DRAIN_NAME_STACKS,  /* ask: of either list, once the resolver has caught up */
	DRAIN_LIST_RANGES,  /* of the image `id`; owns a reference to `ranges` */
	DRAIN_LIST_PAGES,   /* ask: `checks` for all the touched pages of the image `id` */
	DRAIN_KINDS,	    /* owns `kinds`, of a look at the image `id` */
	DRAIN_FORGET,	    /* the image `id`, which has ended, and its profile */
	DRAIN_STOP,
};

/* An event that the control thread has read, and that does not come through a stream. The image
 * goes by its number, because the drain may not have seen its exec yet. */
struct side_event {
	uint32_t slot;
	uint32_t image_number;
	struct event event;
};

struct drain_message {
	enum drain_message_kind kind;
	uint32_t id;
	union {
		struct {
			struct image image;	 /* the answer fills in its ids */
			struct process *process; /* lent until the slot is unbound */
		} bind;
		uint32_t slot;
		struct event event; /* a stack's frames are owned, and so are checks */
		GArray *checks;	    /* struct page_check; or NULL */
		struct {
			GArray *events; /* struct side_event */
			guint done;
		} readings;
		int64_t bytes;
		struct range_list *ranges;
		struct kind_count *kinds;
		struct {
			bool is_last; /* the profile is freed afterwards */
			struct survey *answer;
		} survey;
		struct {
			struct block_list *list;
			/* Answers. The footprint is lent for as long as the process is stopped. */
			const struct footprint *footprint;
			GArray *stack_owners; /* see block_list_name */
		} blocks;
	};
	struct stream_mark after[MOST_STREAMS];
	struct completion *answered;
};

struct drain_mailbox {
	GAsyncQueue *queue;
	int wake_fd;
	struct record_stream *streams[MOST_STREAMS];
	size_t stream_count;
};

void drain_post(struct drain_mailbox *drain, struct drain_message message);
struct drain_message drain_ask(struct drain_mailbox *drain, struct drain_message message);

/* To the control thread. */

enum control_message_kind {
	/* What has happened to the image `id`. */
	CONTROL_FORKED, /* `pid` is the child; the id is 0 if no watched ancestor is left */
	CONTROL_CALLED_EXEC,
	CONTROL_EXITED,
	CONTROL_ANCHOR_EXITED,	  /* the thread that the probes were attached through */
	CONTROL_MAPPED_ALLOCATOR, /* `code` */

	CONTROL_HALTED,		/* some process, by BPF */
	CONTROL_TRACEE_LOADED,	/* from itself; see engine/control/exit_watch.h */
	CONTROL_TRACEE_EXITING, /* likewise */
	CONTROL_LOOKED,		/* the looker has answered its oldest job */

	/* What is wanted of it; see engine/engine.h. */
	CONTROL_ADD,
	CONTROL_BEGIN,
	CONTROL_LAUNCH,
	CONTROL_DETACH,
	CONTROL_SCAN_LEAKS,
	CONTROL_END, /* goes ahead of all that are waiting */
	CONTROL_SKIP_LOOKS,
	CONTROL_LOOK_PROGRESS, /* ask */
	CONTROL_FACTS,	       /* ask: also posts fresh readings to the profiles */
	CONTROL_FORGET,	       /* the image `id`, which has ended and is all of its profile */
	CONTROL_STOP,
};

/* What the control thread knows about a profile, and the profile does not. */
struct profile_facts {
	uint32_t id;
	/* Who it is, how it ended, its slowdown and cgroup, and warnings. Its figures are empty. */
	struct process_snapshot *facts;
	GPtrArray *leak_outcomes; /* struct leak_outcome; or NULL */
	GPtrArray *looks;	  /* struct look, one for each process that has one; or NULL */
	bool awaits_look;	  /* it has ended but for that, so it is not final */
	bool is_final;
	bool is_discarded;	     /* the attach failed, so it is listed only to be forgotten */
	struct process *module_user; /* if it is its process's last image; see modules_add_user */
};

struct control_message {
	enum control_message_kind kind;
	uint32_t id;
	uint32_t pid;
	uint64_t time_ns;
	struct code_range code;
	struct launch *launch;
	bool was_put_back;

	/* Answers. */
	int rc;
	struct error *err;
	double progress;
	bool is_judging; /* the look of a scan for leaks is still to come */
	GArray *facts;	 /* struct profile_facts, in the order they began */
	struct completion *answered;
};

struct control_mailbox {
	GAsyncQueue *queue;
	GMainContext *context;
	/* A struct image for each that begins. These are apart, so that the control thread can
	 * catch up with a process's execs in the middle of other work. */
	GAsyncQueue *images;
};

void control_post(struct control_mailbox *control, struct control_message message);
struct control_message control_ask(struct control_mailbox *control, struct control_message message);

/* To the resolver. */

enum resolver_message_kind {
	RESOLVER_SYNC,	 /* asking it waits until all the stacks so far are posted to the drain */
	RESOLVER_BEGIN,	 /* owns a reference to the process */
	RESOLVER_RECORD, /* owns a record about stacks or code */
	RESOLVER_CODE,	 /* owns a reference to an array of struct code_range */
	RESOLVER_RESCAN, /* looks for code that no record told of */
	RESOLVER_POLL,	 /* looks for changes to the perf map */
	RESOLVER_CHECK_PAGES, /* owns `checks`; see engine/shared/page_checks.h */
	RESOLVER_RELAY,	      /* posts `relayed`, behind what the image's earlier code leads to */
	RESOLVER_END,
	RESOLVER_STOP,
};

struct resolver_message {
	enum resolver_message_kind kind;
	uint32_t id; /* of an image */
	union {
		struct {
			struct image image;
			struct process *process;
		} begin;
		struct {
			struct hw_header *header;
			size_t bytes;
		} record;
		GArray *code;
		GArray *checks;
		struct control_message relayed;
	};
	struct completion *answered;
};

struct resolver_mailbox {
	GAsyncQueue *queue;
	_Atomic size_t record_bytes; /* in the queue */
	size_t max_record_bytes;
};

void resolver_post(struct resolver_mailbox *resolver, struct resolver_message message);

/* Copies the record. If the resolver is far behind, chunks of stacks are dropped, and the stacks
 * that need them end early. */
void resolver_post_record(struct resolver_mailbox *resolver, uint32_t id,
			  const struct hw_header *record, size_t bytes);

/* Returns when every allocation until now has its stack on the way to its profile. */
void wait_for_stacks(struct drain_mailbox *drain, struct resolver_mailbox *resolver);

/* Gives its stack to each block of the image's list that was still waiting for one. */
void name_late_stacks(struct drain_mailbox *drain, struct resolver_mailbox *resolver, uint32_t id,
		      struct block_list *list);

/* For a receiver: wakes whoever asked, or frees what was posted. */
void message_finish(void *message, struct completion *answered);

/* To the looker; see engine/shared/look_job.h. */
struct looker_mailbox {
	GAsyncQueue *queue;
};

struct mailboxes {
	struct looker_mailbox looker;
	struct drain_mailbox drain;
	struct resolver_mailbox resolver;
	struct control_mailbox control;
};

void mailboxes_open(struct mailboxes *mailboxes, size_t max_record_bytes);
void mailboxes_close(struct mailboxes *mailboxes); /* once the threads have ended */
