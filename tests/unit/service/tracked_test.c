#include "service/tracked.h"

#include <criterion/criterion.h>

#include "base/clock.h"

Test(tracked, a_note_of_free_memory_goes_when_that_growth_leaves_the_window)
{
	struct watch watch = { .when_growing = { .bytes = UINT64_MAX,
						 .window_ns = 60 * NS_PER_S } };
	struct active_watch active = { .watch = &watch };
	struct tracked tracked = { .stat.identity.pid = getpid(),
				   .match_ns = UINT64_MAX,
				   .state = TRACKED_FOLLOWED,
				   .active = &active,
				   .excuse = g_strdup("has grown"),
				   .excuse_ends_ns = 70 * NS_PER_S };

	tracked_advance(&tracked, NULL, 60 * NS_PER_S, NS_PER_S);
	cr_expect_not_null(tracked.excuse);
	tracked_advance(&tracked, NULL, 70 * NS_PER_S, NS_PER_S);
	cr_expect_null(tracked.excuse);
	g_free(tracked.rise);
}
