#include "engine/control/look_facts.h"

static bool lives_on(const struct image_facts *image)
{
	enum end_reason reason = image->probed.facts->end.reason;
	return reason == END_RUNNING || reason == END_DETACHED || reason == END_BUDGET;
}

static void warn(const GPtrArray *images, const struct image_facts *image, GArray *all)
{
	const struct image_facts *first = images->pdata[0];
	const struct image_looks *own = &image->looks;
	g_autoptr(GArray) warnings = warnings_new();

	if (own->failure)
		WARN(warnings, WARNING_NO_LOOK, .names = { own->failure });
	if (own->unjudged_cause && own->latest && own->latest->depth != LOOK_PAGES &&
	    !own->latest->stopped)
		WARN(warnings, WARNING_NOT_JUDGED, .names = { own->unjudged_cause });
	if (own->went_on_alone && own->latest)
		WARN(warnings, WARNING_LOOKS_ALONE,
		     .numbers = { image->ended_ns - first->image.start_ns, own->latest->time_ns });
	FOR_EACH(const struct warning, warning, warnings) {
		if (images->len > 1 && warning->kind == WARNING_LOOKS_ALONE)
			WARN(all, WARNING_OF_PROCESS, { image->image.pid }, { warning->text });
		else if (!warnings_have(all, warning))
			warnings_add_copy(all, warning);
	}
}

/* A merged profile shows the memory of the processes that are left, once each has had its turn.
 * If none is left, the earlier look of one would pass for that of all. */
GPtrArray *look_facts_gather(const GPtrArray *images, const struct image_facts *lead,
			     GArray *warnings)
{
	g_autoptr(GPtrArray) looks = g_ptr_array_new_with_free_func((GDestroyNotify)look_unref);
	bool is_one_process = true, lacks_one = false;

	FOR_EACH_POINTER(const struct image_facts, image, images)
		is_one_process &= image->image.pid == lead->image.pid;
	FOR_EACH_POINTER(const struct image_facts, image, images) {
		if (is_one_process ? image != lead : !lives_on(image))
			continue;
		warn(images, image, warnings);
		if (image->looks.latest)
			g_ptr_array_add(looks, look_ref(image->looks.latest));
		else
			lacks_one |= image->looks.wants_first || image->looks.failure;
	}
	return looks->len && !lacks_one ? MOVE(looks) : NULL;
}
