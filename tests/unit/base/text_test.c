#include <criterion/criterion.h>
#include <glib.h>

#include "base/text.h"

Test(text, nothing_that_drives_a_terminal_survives)
{
	g_autofree char *safe = text_printable("a\x1b[2Jb\n\xc2\x9b\xff caf\xc3\xa9");
	cr_expect_str_eq(safe, "a?[2Jb??\xef\xbf\xbd caf\xc3\xa9");
}
