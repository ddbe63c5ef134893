/* How a sanitized heapwatch reports. The tests pass on no variable, so it is built in. */
#include <glib.h>

#define LOG_PATH "log_path=" G_STRINGIFY(FINDINGS) "/finding"

/* NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers look for these names */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__tsan_default_options(void);
const char *__tsan_default_suppressions(void);

/* Some tests preload a library, for the command that heapwatch launches. */
const char *__asan_default_options(void)
{
	return LOG_PATH ":verify_asan_link_order=0";
}

const char *__ubsan_default_options(void)
{
	return LOG_PATH ":print_stacktrace=1";
}

const char *__tsan_default_options(void)
{
	return LOG_PATH ":atexit_sleep_ms=0";
}

/* GLib passes its own memory between threads in ways that TSan cannot see. */
const char *__tsan_default_suppressions(void)
{
	return "called_from_lib:libglib-2.0.so\n";
}
/* NOLINTEND(bugprone-reserved-identifier) */
