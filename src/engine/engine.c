#include "engine/engine.h"

#include <sys/eventfd.h>

#include "assembly/frame_names.h"
#include "engine/drain/dispatch.h"
#include "engine/resolver/resolver.h"
#include "engine/snapshots.h"
#include "modules/modules.h"

static int take_snapshot(struct source *source, struct error *err G_GNUC_UNUSED,
			 struct snapshot **out)
{
	*out = snapshots_take((struct engine *)source, TAKE_ALL);
	return 0;
}

static void take_command(struct source *source, enum source_command command)
{
	if (command == SOURCE_STOP)
		control_stop(((struct engine *)source)->control);
	else
		control_scan_leaks_soon(((struct engine *)source)->control);
}

int engine_new(const struct engine_options *options, struct error *err, struct engine **out)
{
	AUTO(engine_free) struct engine *engine = g_new0(struct engine, 1);
	engine->own_options = *options;
	engine->own_options.debug.memory = &engine->memory.symbols;
	engine->options = &engine->own_options;
	engine->source = (struct source){ take_snapshot, take_command, eventfd(0, EFD_CLOEXEC) };
	engine->departures_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	memory_use_init(&engine->memory, options->max_memory_bytes, options->coverage.sample_bytes);
	engine->names = options->resident ? NULL : frame_names_new();
	engine->modules = modules_new(engine->options);
	engine->dispatch = dispatch_new(engine);

	/* No record comes before the first target, so the drain may start before the others. */
	int rc = ebpf_load(&options->coverage,
			   options->ring_bytes ?: engine->memory.shares.ring_bytes,
			   options->max_memory_bytes, err, &engine->ebpf);
	if (rc == 0)
		rc = drain_start(engine->ebpf, dispatch_record, engine->dispatch, err,
				 &engine->drain);
	if (rc < 0)
		return rc;

	engine->resolver = resolver_start(engine);
	engine->control = control_start(engine);
	*out = MOVE(engine);
	return 0;
}

void engine_free(struct engine *engine)
{
	if (engine->control) {
		control_quit(engine->control);
		resolver_stop(engine->resolver);
		drain_stop(engine->drain);
		control_free(engine->control);
	}
	if (engine->ebpf)
		ebpf_free(engine->ebpf);
	dispatch_free(engine->dispatch);
	frame_names_unref(engine->names);
	modules_free(engine->modules);
	auto_close(&engine->source.ended_fd);
	auto_close(&engine->departures_fd);
	g_free(engine);
}

int engine_add(struct engine *engine, uint32_t pid, struct error *err)
{
	return control_add(engine->control, pid, err);
}

void engine_start(struct engine *engine)
{
	control_begin(engine->control);
}

int engine_launch(struct engine *engine, struct launch *launch, struct error *err)
{
	return control_launch(engine->control, launch, err);
}

void engine_detach(struct engine *engine, uint32_t pid)
{
	control_detach(engine->control, pid);
}

void engine_scan_leaks(struct engine *engine, uint32_t pid)
{
	control_scan_leaks(engine->control, pid);
}

int engine_departures_fd(const struct engine *engine)
{
	return engine->departures_fd;
}

struct snapshot *engine_snapshot_departed(struct engine *engine)
{
	return snapshots_take(engine, TAKE_DEPARTED);
}

struct source *engine_source(struct engine *engine)
{
	return &engine->source;
}
