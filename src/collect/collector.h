/* collect/collector.h: the ways in which a process's calls of its allocators are caught.
 * A collector says where the probes go. collect/probing.h decides when they are placed. */
#pragma once
#include "collect/ebpf.h"
#include "collect/guards.h"
#include "modules/modules.h"

/* What probing finds out about one image. It outlives the probes. */
struct probed_image {
	uint32_t number;		/* its hw_target's `image` */
	struct process_snapshot *facts; /* has its name, and gets its warnings */
	const struct module *allocator; /* the one expected to be in use, or NULL */
	const struct module *libc;
	const char *no_allocator_cause; /* a clause, if the attach found none; or NULL */

	const struct module *python; /* that has pymalloc, or NULL */
	uint64_t pymalloc_address;
	bool hides_small_objects; /* its calls of pymalloc are not seen */
	bool shows_small_objects; /* they are. Behind an unknown hook, neither is certain. */
	bool stays_unwrapped;	  /* its tables were set again, and could not be wrapped since */
};

/* What all the processes of a run share. */
struct collection_parts {
	const struct collector *collector;
	struct ebpf *ebpf;
	struct modules *modules;
	const struct coverage *coverage;
	bool follows_forks;
	bool is_silent;	      /* no notices */
	bool needs_allocator; /* a process that the user named is refused without one */
};

/* A process that is being watched. One thread makes all the calls for it. */
struct probed_process {
	const struct collection_parts *parts;
	struct process *process;
	uint32_t pid;
	uint32_t slot;
	volatile struct hw_target *shared;
	bool is_named; /* by the user, and not a descendant */
	struct probed_image *image;

	/* For its owner to act on. The array has a struct code_range for all that is mapped. */
	void (*on_code)(struct probed_process *probed, GArray *code_ranges);
	void (*on_blind_spell)(struct probed_process *probed); /* frees may have been missed */

	GPtrArray *attachments; /* see collect/attachments.h */
	uint64_t seen_live_ns;	/* when its probes were last known to be in place */

	/* Set while the collector waits for a thread to wake. The process allocates nothing
	 * meanwhile, and `on_wake` is called once one has. */
	struct deferral *deferral;
	void (*on_wake)(struct probed_process *probed, uint64_t time_ns);
	void *state; /* the collector's own */
};

/* A library can be unloaded and loaded again between a look at the maps and one at its code. So
 * something is wrong with it only if that is seen so many times in a row. */
#define PROBE_LOOKS 16

/* Where the probes for one mapping of an allocator go. */
struct probe_site {
	int file_fd;
	const struct probe *probes; /* NULL if there is no place for them now */
	size_t probe_count;
	uint64_t own_address; /* of the first, if that is not in the allocator's code */
	struct probe trap;    /* room for `probes` to point to */
};

/* A function may be NULL where its comment has "optional". */
struct collector {
	/* Its probes are on the allocator's own file. They then serve every mapping of that file,
	 * outlast an exec, pass to children, and slow other processes that have probes there. */
	bool probes_the_file;

	/* Optional. Readies every allocator that is mapped, before `find_site`. */
	int (*prepare)(struct probed_process *probed, struct error *err);
	int (*find_site)(struct probed_process *probed, const struct code_range *code,
			 struct error *err, struct probe_site *out);

	/* Optional. Whether the calls of the mapping that starts there still lead to its site, and
	 * whether some calls of any mapping pass their site by. */
	bool (*leads_to_site)(const struct probed_process *probed, uint64_t mapping_start);
	bool (*is_bypassed)(const struct probed_process *probed);

	/* Optional, for one that sees pymalloc. Whether its calls lead to the site; whether they
	 * have ceased to; and leading them there again. */
	bool (*sees_pymalloc)(const struct probed_process *probed);
	bool (*has_lost_pymalloc)(const struct probed_process *probed, bool *misses_frees);
	int (*regain_pymalloc)(const struct probed_process *probed, struct error *err);

	/* For --sample-bytes auto. `read_pace` is false while there is none, and lowers `room` to
	 * the live samples that the collector can hold. `was` is what it gave. */
	bool (*read_pace)(const struct probed_process *probed, struct hw_pace *out, uint64_t *room);
	void (*set_pace)(const struct probed_process *probed, struct hw_pace was,
			 struct hw_pace next);

	/* Optional. Takes its own memory out of the process's, or it would pass for growth. */
	void (*discount)(const struct probed_process *probed, struct process_status *status);

	/* Optional. What there is to undo before the probes go, and after. */
	void (*before_detach)(struct probed_process *probed);
	void (*after_detach)(struct probed_process *probed);

	/* Optional. Looks after a process that BPF has halted, which is stopped. `probed` is NULL
	 * for a descendant that is not watched. */
	void (*mend_halted)(const struct collection_parts *parts, struct process *process,
			    struct probed_process *probed);
};

/* Adds to the image's warnings, unless the same one is there already. */
void probed_add_warning(const struct probed_process *probed, const struct warning *warning);
void probed_warn(const struct probed_process *probed, enum warning_kind kind,
		 struct warning_values values);
#define PROBED_WARN(probed, kind, ...)                                                             \
	probed_warn(probed, kind, (struct warning_values){ __VA_ARGS__ })

/* A notice that begins with the process's name. */
void probed_notice(const struct probed_process *probed, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

/* False once the process has called exec, and `image` is behind. */
static inline bool probed_image_is_running(const struct probed_process *probed)
{
	return probed->shared->image == probed->image->number;
}
