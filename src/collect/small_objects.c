#include "collect/small_objects.h"

#include <fcntl.h>

#include "gate/wrapping.h"

/* A short run may end before the tables are seen again, so what will change them counts too. */
static bool asks_for_other_allocator(struct process *process)
{
	size_t length = 0;
	g_autofree char *all = process_read_file(process, "environ", &length);

	for (const char *each = all; all && each < all + length; each += strlen(each) + 1) {
		if (g_str_has_prefix(each, "PYTHONMALLOC=malloc") ||
		    g_str_has_prefix(each, "PYTHONMALLOC=mimalloc"))
			return true;
	}
	return false;
}

void small_objects_note(const struct probed_process *probed, const struct code_range *code)
{
	struct probed_image *image = probed->image;

	if ((!code_pymalloc(code) && !code->module->hides_pymalloc) ||
	    (image->python && image->python != code->module) ||
	    asks_for_other_allocator(probed->process))
		return;
	image->python = code->module;
	image->pymalloc_address = code_pymalloc(code);
	image->hides_small_objects = true;
}

void small_objects_check(const struct probed_process *probed)
{
	struct probed_image *image = probed->image;
	if (!image->pymalloc_address)
		return;

	AUTO(close) int memory = process_open_file(probed->process, "mem", O_RDONLY);
	struct gate_wrapping bare = wrapping_at(image->python->pymalloc, image->pymalloc_address);
	enum wrapping_state state = wrapping_state(&bare, memory);
	const struct collector *collector = probed->parts->collector;
	bool is_seen = state == WRAPPING_ELSEWHERE && collector->sees_pymalloc &&
		       collector->sees_pymalloc(probed);

	/* Reads fail once it has ended or called exec, which may be halfway through the first look.
	 */
	if (state != WRAPPING_NOT_LOADED && wrapping_state(&bare, memory) == state &&
	    probed_image_is_running(probed)) {
		/* Start-up sets the tables again, and a short run may end before they are seen
		 * wrapped. */
		bool will_be_wrapped = collector->sees_pymalloc &&
				       (collector->has_lost_pymalloc(probed, &(bool){ false }) ||
					collector->sees_pymalloc(probed));
		image->hides_small_objects =
			state == WRAPPING_BARE && (!will_be_wrapped || image->stays_unwrapped);
		image->shows_small_objects = is_seen;
	}
}
