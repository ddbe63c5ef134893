/* report/text/short_name.h: demangled C++ and Rust names, cut down to what tells them apart. */
#pragma once

/* Without return type, parameters, hashes, compilers' suffixes or long template arguments:
 *   void app::Pool<Item>::put<std::pair<int, std::string> >(int) const -> app::Pool<Item>::put<..>
 *   <app::Job as core::clone::Clone>::clone::h0123456789abcdef         -> app::Job::clone
 *   __pyx_pw_3app_5_jobs_3Job_7run, from Cython                        -> app.Job.run
 * Any other name stays as it is. Release it with g_free. */
char *short_name(const char *function);

/* A printable name in at most `width` columns. Outer namespaces go first. */
char *short_name_fit(const char *name, int width);

/* The name if it fits, or else its class: std::map for std::map::insert. NULL if neither does. */
char *short_name_gist(const char *name, int width);
