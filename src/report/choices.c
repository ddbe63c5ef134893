#include "report/choices.h"

#include <errno.h>
#include <glib.h>

char *choices_list(choice_name *name_of, const char *note)
{
	GString *list = g_string_append(g_string_new(name_of(0)), note);

	for (unsigned i = 1; name_of(i); i++)
		g_string_append_printf(list, "%s%s", name_of(i + 1) ? ", " : " or ", name_of(i));
	return g_string_free(list, FALSE);
}

int choices_find(choice_name *name_of, const char *noun, const char *name, struct error *err,
		 unsigned *index)
{
	for (unsigned i = 0; name_of(i); i++) {
		if (!g_ascii_strcasecmp(name, name_of(i))) {
			*index = i;
			return 0;
		}
	}
	g_autofree char *list = choices_list(name_of, "");
	return error_set(err, -EINVAL, "'%s' is not a %s; choose %s", name, noun, list);
}
