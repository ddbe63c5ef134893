/* report/choices.h: the names that a user picks from, such as those of the views. */
#pragma once
#include "base/error.h"

typedef const char *choice_name(unsigned index); /* from 0; NULL past the last */

/* "a, b or c", with a note after the first. */
char *choices_list(choice_name *name_of, const char *note);

/* In either case. The error calls it a `noun`, and lists the choices. */
int choices_find(choice_name *name_of, const char *noun, const char *name, struct error *err,
		 unsigned *index);
