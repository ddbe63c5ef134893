#include "collect/deferral.h"

#include <errno.h>

#include "base/clock.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/hold.h"

#define HOLD_TIMEOUT_NS NS_PER_S

struct deferral {
	GSource source; /* ready from the moment that a thread woke */
	struct hold *hold;
	struct probed_process *probed;
};

static void note_wake(void *source)
{
	g_source_set_ready_time(source, g_get_monotonic_time());
}

static gboolean serve_wake(GSource *source, GSourceFunc callback G_GNUC_UNUSED,
			   void *unused G_GNUC_UNUSED)
{
	struct probed_process *probed = ((struct deferral *)source)->probed;

	probed->on_wake(probed, g_source_get_ready_time(source) * 1000);
	return G_SOURCE_REMOVE;
}

static GSourceFuncs wake_source = { .dispatch = serve_wake };

int deferral_begin(struct probed_process *probed, struct error *err)
{
	if (exit_tracer_has(probed->pid))
		return error_set(err, -EINPROGRESS,
				 "process %u sleeps in a call that the gate would cut short; leave "
				 "out --inject or --leaks",
				 probed->pid);

	struct hold *hold;
	int rc = hold_begin(probed->process, HOLD_TIMEOUT_NS, err, &hold);
	if (rc < 0)
		return rc;

	struct deferral *earlier = probed->deferral;
	GSource *source = g_source_new(&wake_source, sizeof(struct deferral));
	probed->deferral = (struct deferral *)source;
	probed->deferral->hold = hold;
	probed->deferral->probed = probed;
	g_source_attach(source, g_main_context_get_thread_default());
	hold_until_woken(hold, note_wake, source);
	deferral_end(earlier);
	return 0;
}

bool deferral_end(struct deferral *deferral)
{
	if (!deferral)
		return true;
	bool has_held = !hold_has_lapsed(deferral->hold);
	hold_end(deferral->hold);
	g_source_destroy(&deferral->source);
	g_source_unref(&deferral->source);
	return has_held;
}
