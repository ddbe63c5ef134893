#include "symbols/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler_suffix.h"

#define MAX_CPU_NS (100 * NS_PER_MS)
#define MAX_CXX_SYMBOL_BYTES 1024 /* libiberty refuses more, to spare the stack */

struct demangled_name {
	char text[MAX_NAME_BYTES];
	size_t length;
};

static _Thread_local sigjmp_buf *volatile escape;

bool is_mangled(const char *symbol)
{
	return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_RN") ||
	       g_str_has_prefix(symbol, "_RIN");
}

static void append(const char *text, size_t length, void *context)
{
	struct demangled_name *out = context;
	length = MIN(length, sizeof(out->text) - out->length);
	/* An empty Rust identifier comes as NULL. */
	if (length)
		memcpy(out->text + out->length, text, length);
	out->length += length;
}

static bool decode(char *symbol, struct demangled_name *out)
{
	/* Rust goes first, because its older symbols are also valid C++. */
	if (rust_demangle_callback(symbol, 0, append, out))
		return true;
	out->length = 0;

	/* Without parameters only the start of a symbol is read, which often fits. */
	int options = DMGL_ANSI | DMGL_RET_DROP;
	if (strlen(symbol) > MAX_CXX_SYMBOL_BYTES)
		symbol[MAX_CXX_SYMBOL_BYTES] = '\0';
	else
		options |= DMGL_PARAMS;
	return cplus_demangle_v3_callback(symbol, options, append, out);
}

static void on_timeout(G_GNUC_UNUSED int number)
{
	if (escape)
		siglongjmp(*escape, 1);
}

static bool start_timer(timer_t *timer)
{
	static gsize installed;
	if (g_once_init_enter(&installed)) {
		struct sigaction action = { .sa_handler = on_timeout, .sa_flags = SA_RESTART };
		sigaction(SIGVTALRM, &action, NULL);
		g_once_init_leave(&installed, true);
	}

	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGVTALRM);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);

	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM };
	event._sigev_un._tid = gettid();
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, timer) < 0)
		return false;
	timer_settime(*timer, 0, &(struct itimerspec){ .it_value.tv_nsec = MAX_CPU_NS }, NULL);
	return true;
}

/* Back references let a short symbol keep libiberty busy for years, even while it prints
 * nothing. Its callback forms work on the stack, so they can be abandoned. */
static bool decode_in_time(char *symbol, struct demangled_name *out, bool *is_late)
{
	timer_t timer;
	if (!start_timer(&timer))
		return false;

	sigjmp_buf timed_out;
	volatile bool decoded = false;
	if (sigsetjmp(timed_out, 0) == 0) {
		escape = &timed_out;
		decoded = decode(symbol, out);
	} else {
		*is_late = true;
	}
	escape = NULL;
	timer_delete(timer);
	return decoded;
}

char *demangle(const char *symbol)
{
	g_autofree char *plain = g_strndup(symbol, strnlen(symbol, MAX_NAME_BYTES));
	plain[length_without_compiler_suffixes(plain, strcspn(plain, "@"))] = '\0';
	if (!is_mangled(plain))
		return *plain ? g_steal_pointer(&plain) : NULL;

	struct demangled_name out = { .length = 0 };
	bool is_late = false, is_decoded = decode_in_time(plain, &out, &is_late);

	/* In a virtual machine, a stall of the host counts as CPU time. */
	if (is_late) {
		out.length = 0;
		is_decoded = decode_in_time(plain, &out, &is_late);
	}
	return is_decoded && out.length ? g_strndup(out.text, out.length) : NULL;
}
