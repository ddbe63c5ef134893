#include "ptrace/hold.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "proc/fields.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/sleeps.h"
#include "ptrace/stopper.h"
#include "ptrace/suspension.h"
#include "ptrace/tracee.h"
#include "ptrace/tracer.h"
#include "ptrace/tripwire.h"

#define POLL_US 1000
/* How long a thread that has woken waits for someone to take the hold up. */
#define LAPSE_NS (5 * NS_PER_S)

enum use {
	IN_USE,
	WAITING, /* so the tracer may end it */
	LAPSED,
};

struct hold {
	uint32_t pid;
	unsigned references;
	uint64_t timeout_ns;
	uint64_t began_ns;
	bool is_for_reading;
	bool is_at_exit; /* so the exit tracer has stopped the threads, and there is no stopper */
	struct stopper *stopper; /* NULL once the threads are free */
	struct tracer *tracer;	 /* NULL if the calling thread traces the process already */
	GArray *threads;	 /* struct held_thread */

	int use; /* atomic */
	void (*woke)(void *context);
	void *woke_context;
	uint64_t woke_ns; /* the tracer's */
};

/* The calling thread's holds that have been given to hold_until_woken. */
static __thread GSList *waiting_holds;

/* A step that the tracer takes for the calling thread. */
struct step {
	struct hold *hold;
	struct error *err;
	uint64_t patience_ns;
	uint32_t tid;
	int result;
};

static void call(struct hold *hold, tracer_job_fn *job, tracer_job_fn *meanwhile, void *argument)
{
	if (hold->tracer)
		tracer_call(hold->tracer, job, meanwhile, argument);
	else
		job(argument);
}

void hold_call(struct hold *hold, void (*job)(void *argument), void *argument)
{
	call(hold, job, NULL, argument);
}

static int compare_tids(const void *left, const void *right)
{
	const struct held_thread *a = left, *b = right;
	return COMPARE(a->tid, b->tid);
}

static void stop_threads(void *argument)
{
	struct step *step = argument;
	struct hold *hold = step->hold;
	step->result = stopper_stop(hold->stopper, hold->timeout_ns, step->err, hold->threads);
	g_array_sort(hold->threads, compare_tids);
}

static void reap_threads(void *step)
{
	stopper_reap(((struct step *)step)->hold->stopper);
}

static bool mind_threads(void *argument)
{
	struct hold *hold = argument;
	bool has_woken = stopper_poll(hold->stopper);
	if (g_atomic_int_get(&hold->use) != WAITING)
		return true;

	bool is_late = hold->woke_ns && clock_now_ns() > hold->woke_ns + LAPSE_NS;
	bool lapses = (is_late || suspension_is_owed()) &&
		      g_atomic_int_compare_and_exchange(&hold->use, WAITING, LAPSED);
	if (lapses)
		stopper_finish(hold->stopper);
	if ((has_woken || lapses) && !hold->woke_ns) {
		hold->woke_ns = clock_now_ns();
		hold->woke(hold->woke_context);
	}
	return !lapses;
}

static void finish(void *stopper)
{
	stopper_finish(stopper);
}

static void let_go(struct hold *hold)
{
	if (!hold->stopper)
		return;
	if (hold->tracer) {
		tracer_finish(MOVE(hold->tracer), finish, hold->stopper);
	} else {
		stopper_finish(hold->stopper);
		exit_tracer_resume(hold->pid);
	}
	g_atomic_int_set(&hold->use, LAPSED);
	stopper_free(MOVE(hold->stopper));
	suspension_allow();
	/* A thread that had just lost its tripwire's signal may have stopped again since, and a
	 * reader has long work to do before it next serves the exit tracer. */
	if (hold->is_for_reading)
		exit_tracer_resume(hold->pid);
}

/* Also lets go the threads of the holds that have lapsed or are about to. */
static struct hold *take_up_waiting(uint32_t pid)
{
	struct hold *found = NULL;
	bool must_suspend = suspension_is_owed();

	for (const GSList *link = waiting_holds; link; link = link->next) {
		struct hold *hold = link->data;
		if (hold->pid == pid && !must_suspend &&
		    g_atomic_int_compare_and_exchange(&hold->use, WAITING, IN_USE)) {
			hold->references++;
			found = hold;
		}
		while (must_suspend && hold->tracer && g_atomic_int_get(&hold->use) == WAITING &&
		       suspension_is_owed())
			g_usleep(POLL_US);
		if (hold_has_lapsed(hold))
			let_go(hold);
	}
	return found;
}

static void held_thread_clear(void *thread)
{
	g_clear_pointer(&((struct held_thread *)thread)->vector_registers, g_bytes_unref);
}

static struct hold *hold_new(uint32_t pid, GArray *threads)
{
	struct hold *hold = NEW(struct hold, .pid = pid, .references = 1, .threads = threads);
	g_array_set_clear_func(threads, held_thread_clear);
	return hold;
}

/* `patience_ns` is 0 if threads may not be interrupted for want of BPF. */
static int start_tracing(struct process *process, uint64_t patience_ns, struct error *err,
			 struct hold **out)
{
	g_autofree char *status = process_read_file(process, "status", NULL);
	bool is_traced = status && fields_number(status, "TracerPid:") == (uint64_t)gettid();
	AUTO(hold_end)
	struct hold *hold = hold_new(process_pid(process), ARRAY_OF(struct held_thread));
	if (!status || exit_tracer_exit_status(hold->pid) >= 0)
		return error_set(err, -ESRCH, "process %u is exiting", hold->pid);

	int rc = stopper_new(hold->pid, is_traced, err, &hold->stopper);
	if (rc < 0 && patience_ns && !is_traced)
		rc = stopper_new_interrupting(hold->pid, patience_ns, err, &hold->stopper);
	if (rc < 0)
		return rc;
	suspension_put_off();
	rc = is_traced ? 0 : tracer_start(mind_threads, hold, err, &hold->tracer);
	if (rc == 0)
		*out = MOVE(hold);
	return rc;
}

void hold_prepare(void)
{
	tripwire_prepare();
}

static int begin(struct process *process, uint64_t timeout_ns, bool may_interrupt,
		 struct error *err, struct hold **out)
{
	AUTO(hold_end) struct hold *hold = take_up_waiting(process_pid(process));
	int rc = hold ? 0 : start_tracing(process, may_interrupt ? timeout_ns : 0, err, &hold);
	if (!hold)
		return rc;

	struct step step = { .hold = hold, .err = err };
	hold->began_ns = clock_now_ns();
	hold->timeout_ns = timeout_ns;
	call(hold, stop_threads, reap_threads, &step);
	if (step.result == 0)
		*out = MOVE(hold);
	return step.result;
}

int hold_begin(struct process *process, uint64_t timeout_ns, struct error *err, struct hold **out)
{
	return begin(process, timeout_ns, false, err, out);
}

void hold_end(struct hold *hold)
{
	if (--hold->references == 1 && hold->woke)
		g_atomic_int_compare_and_exchange(&hold->use, IN_USE, WAITING);
	if (hold->references)
		return;

	waiting_holds = g_slist_remove(waiting_holds, hold);
	let_go(hold);
	g_array_unref(hold->threads);
	g_free(hold);
}

const GArray *hold_threads(const struct hold *hold)
{
	return hold->threads;
}

struct held_thread *hold_thread(const struct hold *hold, size_t index)
{
	return &g_array_index(hold->threads, struct held_thread, index);
}

static void read_vectors(void *argument)
{
	struct hold *hold = argument;
	g_autoptr(GHashTable) by_tid =
		hold->is_at_exit ? NULL : stopper_saved_vectors(hold->stopper);

	FOR_EACH(struct held_thread, thread, hold->threads) {
		GBytes *saved =
			by_tid ? g_hash_table_lookup(by_tid, GUINT_TO_POINTER(thread->tid)) : NULL;
		/* ptrace is better where it works: it waits until the kernel has saved them. */
		thread->vector_registers =
			tracee_read_vectors(thread->tid)
				?: (saved ? g_bytes_ref(saved) : g_bytes_new(NULL, 0));
	}
}

static int hold_at_exit(uint32_t pid, struct error *err, struct hold **out)
{
	/* Whoever sends SIGKILL wants the process gone now, and the kernel may be taking its
	 * memory. */
	if (exit_tracer_exit_status(pid) == SIGKILL)
		return error_set(err, -ESRCH, "it was killed with SIGKILL");

	*out = hold_new(pid, exit_tracer_threads(pid));
	(*out)->is_at_exit = true;
	(*out)->began_ns = clock_now_ns();
	g_array_sort((*out)->threads, compare_tids);
	return 0;
}

int hold_begin_reading(struct process *process, uint64_t timeout_ns, struct error *err,
		       struct hold **out)
{
	uint32_t pid = process_pid(process);
	int rc = begin(process, timeout_ns, true, err, out);

	/* It may also have come to its exit while it was being stopped. */
	if (rc < 0 && exit_tracer_exit_status(pid) >= 0)
		rc = hold_at_exit(pid, err, out);
	if (rc < 0) {
		exit_tracer_resume(pid); /* as in let_go */
		return rc;
	}
	(*out)->is_for_reading = true;
	hold_call(*out, read_vectors, *out);
	return 0;
}

uint64_t hold_began_ns(const struct hold *hold)
{
	return hold->began_ns;
}

bool hold_is_at_exit(const struct hold *hold)
{
	return hold->is_at_exit;
}

static void check_threads(void *argument)
{
	struct step *step = argument;
	step->result = stopper_is_intact(step->hold->stopper);
}

bool hold_is_intact(struct hold *hold)
{
	/* The kernel takes pages away from a process that it kills for memory. A killed thread
	 * answers no request. */
	if (hold->is_at_exit) {
		g_autoptr(GBytes) answer = tracee_read_vectors(hold_thread(hold, 0)->tid);
		return answer;
	}

	struct step step = { .hold = hold };
	hold_call(hold, check_threads, &step);
	return step.result;
}

/* Lower is better. The oldest thread is the least likely to have been given a tighter filter. */
static uint64_t cost_of_borrowing(const struct hold *hold, const struct held_thread *thread)
{
	uint64_t age = thread->tid - hold->pid;
	return age | (uint64_t)(thread->is_filtered ? 2 : thread->is_asleep) << 32;
}

static struct held_thread *choose_thread(const struct hold *hold, bool may_wake)
{
	struct held_thread *best = NULL;

	FOR_EACH(struct held_thread, thread, hold->threads) {
		if (registers_are_native(&thread->registers) &&
		    (!best || cost_of_borrowing(hold, thread) < cost_of_borrowing(hold, best)) &&
		    (!thread->is_asleep ||
		     (may_wake &&
		      sleep_resumes_exactly(thread->tid, &thread->registers, thread->is_filtered))))
			best = thread;
	}
	return best;
}

static void get_a_stopped_thread(void *argument)
{
	struct step *step = argument;
	struct stopper *stopper = step->hold->stopper;
	uint64_t deadline_ns = clock_now_ns() + step->patience_ns;

	if (step->tid)
		stopper_wake(stopper, step->tid);
	for (unsigned round = 0; !stopper_poll(stopper) && clock_now_ns() < deadline_ns; round++)
		tracee_pause(round);
	stop_threads(step);
}

struct held_thread *hold_borrow_thread(struct hold *hold, uint64_t patience_ns)
{
	struct held_thread *thread = choose_thread(hold, true);
	if (thread && !thread->is_asleep)
		return thread;

	struct step step = { hold, &(struct error){ 0 }, patience_ns,
			     .tid = thread ? thread->tid : 0 };
	hold_call(hold, get_a_stopped_thread, &step);
	return step.result < 0 ? NULL : choose_thread(hold, false);
}

void hold_until_woken(struct hold *hold, void (*woke)(void *context), void *context)
{
	if (!hold->woke)
		waiting_holds = g_slist_prepend(waiting_holds, hold);
	hold->woke = woke;
	hold->woke_context = context;
	hold->woke_ns = 0;
	if (hold->references == 1)
		g_atomic_int_compare_and_exchange(&hold->use, IN_USE, WAITING);
}

bool hold_has_lapsed(const struct hold *hold)
{
	return g_atomic_int_get(&hold->use) == LAPSED;
}
