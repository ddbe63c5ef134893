#include "engine/control/family.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "collect/attachments.h"
#include "proc/select.h"

#define NAMED_CHILDREN 8

/* Most children exec or exit at once, and that takes the breakpoints with it. */
#define CLEAR_AFTER_NS (20 * NS_PER_MS)

struct family {
	struct target_list *list;
	GArray *trapping;	/* struct child, oldest first */
	GHashTable *refused;	/* pids that cannot be followed */
	GHashTable *unreported; /* pid -> when it was followed, until its fork is reported */
	bool told_of_memory;
};

struct child {
	const struct image_facts *ancestor;
	uint32_t pid;
	uint64_t forked_ns;
};

struct family *family_new(struct target_list *list)
{
	return NEW(struct family, list, ARRAY_OF(struct child), g_hash_table_new(NULL, NULL),
		   g_hash_table_new(NULL, NULL), false);
}

void family_free(struct family *family)
{
	g_array_unref(family->trapping);
	g_hash_table_unref(family->refused);
	g_hash_table_unref(family->unreported);
	g_free(family);
}

static bool follows(const struct family *family)
{
	return family->list->parts->options->follow_forks && !family->list->has_ended;
}

/* See engine/control/exit_watch.h. */
static bool holds_children(const struct family *family)
{
	const struct engine_options *options = family->list->parts->options;
	return options->leaks && options->coverage.from_start;
}

/* `ancestor` is the image that counts the process if it is missed, or NULL. */
static struct target *follow(struct family *family, struct image_facts *ancestor, uint32_t pid)
{
	struct error err;

	int rc = target_list_add(family->list, pid, false, &err);
	if (rc == -ESRCH)
		return NULL;
	if (rc == 0) {
		g_hash_table_insert(family->unreported, GUINT_TO_POINTER(pid),
				    GSIZE_TO_POINTER(clock_now_ns()));
		return target_list_newest(family->list);
	}

	g_hash_table_add(family->refused, GUINT_TO_POINTER(pid));
	if (rc != -ENOBUFS)
		log_notice("not following process %u: %s", pid, err.text);
	else if (!family->told_of_memory)
		log_notice("not following process %u, and maybe more, which the report counts: %s",
			   pid, err.text);
	family->told_of_memory |= rc == -ENOBUFS;
	if (ancestor)
		ancestor->unprofiled.lacked_memory |= rc == -ENOBUFS;
	return NULL;
}

/* `forked_ns` is 0 for one that was found in a listing. */
static void miss(struct image_facts *ancestor, uint32_t child, uint64_t forked_ns)
{
	if (!ancestor)
		return;

	/* One that is forked during a listing is both found and reported. Otherwise a pid that
	 * comes again is another child's. */
	GArray *named = ancestor->unprofiled.first_pids;
	if (!forked_ns)
		ancestor->unprofiled.listed_ns = clock_now_ns();
	FOR_EACH(const uint32_t, pid, named) {
		if (*pid == child && forked_ns <= ancestor->unprofiled.listed_ns)
			return;
	}
	if (ancestor->unprofiled.count++ < NAMED_CHILDREN)
		g_array_append_val(named, child);
}

void family_add_running(struct family *family, const struct target *ancestor)
{
	struct image_facts *image = ancestor->image;
	g_autoptr(GArray) pids = select_descendants(image->image.pid);

	FOR_EACH(const uint32_t, pid, pids) {
		if (!target_list_find_pid(family->list, *pid) &&
		    (!follows(family) || !follow(family, image, *pid)))
			miss(image, *pid, 0);
	}
}

/* A child can be found, followed and gone before the report of its fork is read. */
static bool was_followed(struct family *family, uint32_t child, uint64_t forked_ns)
{
	void *followed_ns = NULL;

	g_hash_table_steal_extended(family->unreported, GUINT_TO_POINTER(child), NULL,
				    &followed_ns);
	return GPOINTER_TO_SIZE(followed_ns) > forked_ns;
}

void family_add_forked(struct family *family, struct image_facts *ancestor, uint32_t child,
		       uint64_t time_ns)
{
	if (was_followed(family, child, time_ns) || target_list_find_pid(family->list, child))
		return;
	g_hash_table_remove(family->refused, GUINT_TO_POINTER(child));

	/* If it is no longer family, it has ended, and its pid may be a stranger's. */
	struct target *target = NULL;
	if (follows(family) && ebpf_is_family(family->list->parts->collection.ebpf, child))
		target = follow(family, ancestor, child);
	g_hash_table_remove(family->unreported, GUINT_TO_POINTER(child));

	if (target) {
		if (!holds_children(family))
			PROBED_WARN(&target->probed, WARNING_GAP,
				    .numbers = { clock_now_ns() - time_ns, AFTER_FORK });
		target_list_announce(target);
	} else {
		miss(ancestor, child, time_ns);
		g_array_append_val(family->trapping, ((struct child){ ancestor, child, time_ns }));
	}
}

void family_add_unreported(struct family *family, uint32_t child)
{
	if (!follows(family) || target_list_find_pid(family->list, child) ||
	    g_hash_table_contains(family->refused, GUINT_TO_POINTER(child)))
		return;

	struct target *target = follow(family, NULL, child);
	if (target && !holds_children(family))
		PROBED_WARN(&target->probed, WARNING_GAP_AFTER_FORK);
	if (target)
		target_list_announce(target);
}

static void forget_ended_refusals(struct family *family, const GArray *living)
{
	g_autoptr(GHashTable) before = family->refused;

	family->refused = g_hash_table_new(NULL, NULL);
	FOR_EACH(const uint32_t, pid, living) {
		if (g_hash_table_contains(before, GUINT_TO_POINTER(*pid)))
			g_hash_table_add(family->refused, GUINT_TO_POINTER(*pid));
	}
}

void family_catch_up(struct family *family)
{
	if (!follows(family))
		return;
	g_autoptr(GArray) pids = ebpf_family(family->list->parts->collection.ebpf);
	forget_ended_refusals(family, pids);
	FOR_EACH(const uint32_t, pid, pids)
		family_add_unreported(family, *pid);
}

/* A target's probes outlast its execs, so any of its images leads to them. */
static struct target *target_of(const struct family *family, const struct image_facts *image)
{
	struct target *target = NULL;
	for (; image && !target; image = image_table_next(&family->list->images, image))
		target = target_list_find_image(family->list, image);
	return target;
}

void family_forget(struct family *family, const struct image_facts *image)
{
	FOR_EACH(struct child, child, family->trapping) {
		if (child->ancestor == image)
			child->ancestor = image_table_next(&family->list->images, image);
	}
}

void family_tick(struct family *family)
{
	g_autoptr(GHashTable) cleared = g_hash_table_new(NULL, NULL);
	uint64_t now = clock_now_ns();
	guint done = 0;

	for (; done < family->trapping->len; done++) {
		const struct child *child = &g_array_index(family->trapping, struct child, done);
		if (now - child->forked_ns < CLEAR_AFTER_NS)
			break;

		struct target *target = target_of(family, child->ancestor);
		if (target && ebpf_is_family(family->list->parts->collection.ebpf, child->pid) &&
		    g_hash_table_add(cleared, target))
			attachments_clear_children(&target->probed, child->pid);
	}
	g_array_remove_range(family->trapping, 0, done);
}
