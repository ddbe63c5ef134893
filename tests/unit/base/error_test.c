#include "base/error.h"

#include <criterion/criterion.h>
#include <glib.h>

Test(error, a_long_text_keeps_its_start_and_its_remedy)
{
	g_autofree char *typed = g_strnfill(5000, 'x');
	struct error err;

	error_set(&err, -1, "'%s' is not a size; write 4K", typed);
	cr_expect(g_pattern_match_simple("'xxx*x...x*xxx' is not a size; write 4K", err.text));
}
