#include "service/watch.h"

#include "proc/cgroup.h"
#include "proc/files.h"
#include "proc/match.h"

bool watch_name_is_valid(const char *name)
{
	size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");
	return length && length <= WATCH_MAX_NAME_BYTES && !name[length];
}

static void clear_user(void *user)
{
	g_free(((struct named_user *)user)->text);
}

/* With no room reserved, an empty array would lack its NULL. */
struct watch *watch_new(const char *name)
{
	struct watch *watch = g_atomic_rc_box_new0(struct watch);
	watch->name = g_strdup(name);
	watch->pids = ARRAY_OF(struct named_pid);
	watch->users = ARRAY_OF(struct named_user);
	g_array_set_clear_func(watch->users, clear_user);
	watch->debug_dirs = g_ptr_array_new_null_terminated(1, g_free, TRUE);
	for (int by = 0; by < CRITERIA; by++)
		watch->globs[by] = g_ptr_array_new_null_terminated(1, g_free, TRUE);
	return watch;
}

struct watch *watch_ref(struct watch *watch)
{
	return g_atomic_rc_box_acquire(watch);
}

static void clear_watch(void *data)
{
	struct watch *watch = data;
	g_free(watch->name);
	g_free(watch->allocator);
	g_array_unref(watch->pids);
	g_array_unref(watch->users);
	g_ptr_array_unref(watch->debug_dirs);
	for (int by = 0; by < CRITERIA; by++)
		g_ptr_array_unref(watch->globs[by]);
}

void watch_unref(struct watch *watch)
{
	g_atomic_rc_box_release_full(watch, clear_watch);
}

static bool same_texts(const GPtrArray *a, const GPtrArray *b)
{
	return g_strv_equal((const char **)a->pdata, (const char **)b->pdata);
}

static bool has_user(const struct watch *watch, uint32_t uid)
{
	FOR_EACH(const struct named_user, user, watch->users) {
		if (user->uid == uid)
			return true;
	}
	return false;
}

static bool has_users_of(const struct watch *watch, const struct watch *other)
{
	FOR_EACH(const struct named_user, user, other->users) {
		if (!has_user(watch, user->uid))
			return false;
	}
	return true;
}

bool watch_equal(const struct watch *a, const struct watch *b)
{
	if (!named_pids_equal(a->pids, b->pids) || !has_users_of(a, b) || !has_users_of(b, a))
		return false;
	for (int by = 0; by < CRITERIA; by++) {
		if (!same_texts(a->globs[by], b->globs[by]))
			return false;
	}
	return strcmp(a->name, b->name) == 0 && a->mode == b->mode &&
	       a->sample_bytes == b->sample_bytes && a->budget == b->budget &&
	       a->when_growing.bytes == b->when_growing.bytes &&
	       a->when_growing.window_ns == b->when_growing.window_ns &&
	       a->profile_for_ns == b->profile_for_ns && a->max_processes == b->max_processes &&
	       a->inspects == b->inspects && a->reads_python == b->reads_python &&
	       a->follows_touches == b->follows_touches &&
	       g_strcmp0(a->allocator, b->allocator) == 0 &&
	       same_texts(a->debug_dirs, b->debug_dirs);
}

void watch_explain_pids(const struct watch *watch, GPtrArray *sentences)
{
	FOR_EACH(const struct named_pid, named, watch->pids) {
		g_autofree char *why = named_pid_explain(named);
		if (why)
			g_ptr_array_add(sentences,
					g_strdup_printf("[watch %s]: %s.", watch->name, why));
	}
}

void watch_candidate_clear(struct watch_candidate *candidate)
{
	g_free(candidate->status);
	g_strfreev(candidate->arguments);
	g_free(candidate->exe);
	g_clear_pointer(&candidate->cgroups, g_array_unref);
}

static const char *exe_of(struct watch_candidate *candidate)
{
	if (!candidate->exe)
		candidate->exe = match_read_executable(candidate->identity.pid);
	return candidate->exe;
}

static const GArray *cgroups_of(struct watch_candidate *candidate)
{
	if (!candidate->cgroups) {
		g_autofree char *memberships = proc_read(candidate->identity.pid, "cgroup");
		candidate->cgroups = cgroup_parse(memberships ?: "", "");
	}
	return candidate->cgroups;
}

static char *const *arguments_of(struct watch_candidate *candidate)
{
	if (!candidate->arguments)
		candidate->arguments = match_read_arguments(candidate->identity.pid);
	return candidate->arguments;
}

/* By the effective user, as ps shows it. */
static bool runs_as_a_user_of(struct watch_candidate *candidate, const struct watch *watch)
{
	if (!candidate->status)
		candidate->status = proc_read(candidate->identity.pid, "status");

	const char *real = fields_find(candidate->status, "Uid:");
	return real && has_user(watch, g_ascii_strtoull(real + strcspn(real, "\t"), NULL, 10));
}

/* The kernel gives the path with links resolved, and people give one like /usr/bin/python3. */
static bool has_exe(struct watch_candidate *candidate, const char *glob)
{
	if (match_glob(glob, exe_of(candidate)))
		return true;

	const char *wildcard = strpbrk(glob, "*?[");
	const char *rest = wildcard ? g_strrstr_len(glob, wildcard - glob, "/") : strchr(glob, 0);
	g_autofree char *plain = g_strndup(glob, rest ? rest - glob : 0);
	g_autofree char *real = realpath(plain, NULL);
	return real && g_str_has_prefix(exe_of(candidate), real) &&
	       match_glob(rest, exe_of(candidate) + strlen(real));
}

static bool meets(struct watch_candidate *candidate, enum criterion by, const char *glob)
{
	if (by == BY_NAME)
		return match_running_name(glob, candidate->identity.pid, candidate->comm);
	if (by == BY_EXE)
		return has_exe(candidate, glob);
	if (by == BY_CMDLINE)
		return match_arguments(glob, arguments_of(candidate));

	const GArray *cgroups = cgroups_of(candidate);
	FOR_EACH(const struct cgroup, cgroup, cgroups) {
		if (by == BY_UNIT ? match_unit(glob, cgroup->path) : match_membership(glob, cgroup))
			return true;
	}
	return false;
}

/* systemd puts its child into the unit, and calls it "(program)" until it has made that ready. */
static bool is_not_started_yet(struct watch_candidate *candidate)
{
	return match_glob("(*)", candidate->comm) && match_glob("*/systemd*", exe_of(candidate));
}

bool watch_matches(const struct watch *watch, struct watch_candidate *candidate)
{
	if (watch->pids->len && !named_pids_have(watch->pids, candidate->identity))
		return false;
	if (watch->users->len && !runs_as_a_user_of(candidate, watch))
		return false;
	for (int by = 0; by < CRITERIA; by++) {
		const GPtrArray *globs = watch->globs[by];
		bool met = !globs->len;
		for (guint i = 0; i < globs->len && !met; i++)
			met = meets(candidate, by, globs->pdata[i]);
		if (!met)
			return false;
	}
	return !is_not_started_yet(candidate);
}
