/* report/text/short_type.h: the names of types and globals, cut down to what tells them apart. */
#pragma once

#define ANY_NAME_WIDTH 200 /* for a name that has no column to fit */

/* Printable, and in at most `width` columns. While it is too wide it loses the namespaces of its
 * template arguments, then the most deeply nested arguments, and then its own outer namespaces:
 *   std::map<std::string, std::vector<app::Order>> node -> std::map<string, vector<..>> node
 * Release it with g_free. */
char *short_type(const char *untrusted, int width);
