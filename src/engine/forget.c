/* Messages point to images without holding a reference, so an image goes only once every queue
 * is past it. The drain sends nothing about an image that has ended. The resolver has finished
 * with it, and so has sent its last news and its last stacks. That leaves the control thread's
 * queue and then the drain's, and the order to forget goes through both, behind those. */
#include "engine/forget.h"

#include "engine/control/control.h"
#include "modules/modules.h"

void forget_images(struct engine *engine, GPtrArray *images)
{
	g_autoptr(GPtrArray) processes = g_ptr_array_new();
	for (guint i = 0; i < images->len; i++) {
		struct image *image = images->pdata[i];
		if (!g_atomic_pointer_get(&image->next))
			g_ptr_array_add(processes, image->module_user);
	}

	control_forget(engine->control, images);
	for (guint i = 0; i < processes->len; i++)
		modules_remove_user(engine->modules, processes->pdata[i]);
}
