#include "collect/gate/deferral.h"

#include <errno.h>

#include "base/clock.h"
#include "collect/probing.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/hold.h"

#define HOLD_TIMEOUT_NS NS_PER_S

struct deferral {
	GSource source; /* ready from the moment that a thread woke */
	struct hold *hold;
	struct target *target;
};

static void note_wake(void *source)
{
	g_source_set_ready_time(source, g_get_monotonic_time());
}

static gboolean serve_wake(GSource *source, GSourceFunc callback G_GNUC_UNUSED,
			   void *unused G_GNUC_UNUSED)
{
	probing_after_wake(((struct deferral *)source)->target,
			   g_source_get_ready_time(source) * 1000);
	return G_SOURCE_REMOVE;
}

static GSourceFuncs wake_source = { .dispatch = serve_wake };

int deferral_begin(struct target *target, struct error *err)
{
	if (exit_tracer_has(target->image->pid))
		return error_set(err, -EINPROGRESS,
				 "process %u sleeps in a call that the gate would cut short; leave "
				 "out --inject or --leaks",
				 target->image->pid);

	struct hold *hold;
	int rc = hold_begin(target->process, HOLD_TIMEOUT_NS, err, &hold);
	if (rc < 0)
		return rc;

	struct deferral *earlier = target->deferral;
	GSource *source = g_source_new(&wake_source, sizeof(struct deferral));
	target->deferral = (struct deferral *)source;
	target->deferral->hold = hold;
	target->deferral->target = target;
	g_source_attach(source, g_source_get_context(g_main_current_source()));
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
