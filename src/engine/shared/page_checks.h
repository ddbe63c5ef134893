/* engine/shared/page_checks.h: asks the kernel which of a profile's touched pages are still there.
 */
#pragma once
#include "engine/shared/messages.h"

/* Fills in an array of struct page_check, which rise by address, and posts it to the image's
 * profile. Takes ownership of it. If the program is gone, the profile gets none of them back. */
void page_checks_answer(struct drain_mailbox *drain, const struct image *image,
			const volatile struct hw_target *shared, struct process *process,
			GArray *checks);
