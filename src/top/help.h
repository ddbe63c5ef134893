/* top/help.h: the lines of the help page. */
#pragma once
#include <glib.h>

void help_add_entry(GPtrArray *lines, const char *term, const char *meaning, int width);
void help_add_sort_keys(GPtrArray *lines, int width);
void help_add_glossary(GPtrArray *lines, int width);
