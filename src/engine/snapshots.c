#include "engine/snapshots.h"

#include "assembly/assembly.h"
#include "snapshot/snapshot_size.h"

/* What is kept of a profile from one snapshot to the next. */
struct kept_profile {
	struct named_frames frames;
	struct process_snapshot
		*surveyed;	       /* for the snapshot being taken, which owns it; or NULL */
	struct process_snapshot *last; /* once it can no longer change */
	int64_t charged_bytes;	       /* for both */
};

struct snapshots {
	struct snapshots_parts parts;
	struct frame_names *names; /* shared by all the profiles, or NULL */
	GHashTable *kept;	   /* by profile id */
};

static void free_kept(void *data)
{
	struct kept_profile *kept = data;
	named_frames_clear(&kept->frames);
	process_snapshot_unref(kept->last);
	g_free(kept);
}

struct snapshots *snapshots_new(struct snapshots_parts parts)
{
	return NEW(struct snapshots, parts, parts.options->resident ? NULL : frame_names_new(),
		   g_hash_table_new_full(NULL, NULL, NULL, free_kept));
}

void snapshots_free(struct snapshots *snapshots)
{
	g_hash_table_unref(snapshots->kept);
	frame_names_free(snapshots->names);
	g_free(snapshots);
}

static struct kept_profile *kept_of(struct snapshots *snapshots, uint32_t id)
{
	struct kept_profile *kept = g_hash_table_lookup(snapshots->kept, GUINT_TO_POINTER(id));
	if (!kept) {
		kept = g_new0(struct kept_profile, 1);
		named_frames_init(&kept->frames, snapshots->names);
		g_hash_table_insert(snapshots->kept, GUINT_TO_POINTER(id), kept);
	}
	return kept;
}

static struct process_snapshot *survey(struct snapshots *snapshots, struct assembly *assembly,
				       const struct profile_facts *profile)
{
	struct drain_message request = { DRAIN_SURVEY, profile->id,
					 .survey.is_last = profile->is_final };
	struct survey *done = drain_ask(&snapshots->parts.mailboxes->drain, request).survey.answer;

	g_autoptr(GArray) frames = NULL;
	struct kept_profile *kept = kept_of(snapshots, profile->id);
	kept->surveyed = survey_finish(done, &frames);
	struct process_parts parts = { kept->surveyed, profile->facts, profile->leak_outcomes,
				       &kept->frames, profile->looks };
	assembly_add(assembly, parts, frames);
	return kept->surveyed;
}

static void keep(struct snapshots *snapshots, const struct profile_facts *profile)
{
	struct kept_profile *kept = kept_of(snapshots, profile->id);
	struct process_snapshot *process = MOVE(kept->surveyed);
	if (!process)
		return;

	int64_t bytes = (int64_t)frame_names_take_growth(kept->frames.names);
	if (profile->is_final) {
		kept->last = process_snapshot_ref(process);
		named_frames_clear(&kept->frames);
		bytes += (int64_t)process_snapshot_bytes(process);
	}
	kept->charged_bytes += bytes;
	if (bytes)
		memory_use_charge(snapshots->parts.memory, bytes);
}

/* The resolver has finished with the image, so only messages that will be ignored can still point
 * to its modules. They are closed here, because their names are this thread's. */
static void forget(struct snapshots *snapshots, const struct profile_facts *profile)
{
	memory_use_charge(snapshots->parts.memory, -kept_of(snapshots, profile->id)->charged_bytes);
	g_hash_table_remove(snapshots->kept, GUINT_TO_POINTER(profile->id));
	control_ask(&snapshots->parts.mailboxes->control,
		    (struct control_message){ CONTROL_FORGET, .id = profile->id });
	if (profile->module_user)
		modules_remove_user(snapshots->parts.modules, profile->module_user);
}

/* A resident engine shows a process as ended only once. */
static bool is_shown(const struct snapshots *snapshots, const struct profile_facts *profile,
		     enum take take)
{
	if (profile->is_discarded || (profile->awaits_look && snapshots->parts.options->resident))
		return false;
	return profile->is_final || take == TAKE_ALL;
}

struct snapshot *snapshots_take(struct snapshots *snapshots, enum take take)
{
	const struct snapshots_parts *parts = &snapshots->parts;
	struct control_message request = { .kind = CONTROL_FACTS };
	g_autoptr(GArray) profiles = control_ask(&parts->mailboxes->control, request).facts;
	struct assembly *assembly = assembly_new(parts->modules);
	struct snapshot *snapshot = snapshot_new();
	snapshot->wall_time_ns = g_get_real_time() * 1000;
	wait_for_stacks(&parts->mailboxes->drain, &parts->mailboxes->resolver);

	FOR_EACH(const struct profile_facts, profile, profiles) {
		struct kept_profile *kept = kept_of(snapshots, profile->id);
		if (kept->last)
			g_ptr_array_add(snapshot->processes, process_snapshot_ref(kept->last));
		else if (is_shown(snapshots, profile, take))
			g_ptr_array_add(snapshot->processes, survey(snapshots, assembly, profile));
	}

	memory_use_begin_naming(parts->memory);
	assembly_finish(assembly, parts->options->suppressions);
	memory_use_end_naming(parts->memory);

	FOR_EACH(const struct profile_facts, profile, profiles) {
		keep(snapshots, profile);
		if (parts->options->resident && profile->is_final)
			forget(snapshots, profile);
	}
	return snapshot;
}
