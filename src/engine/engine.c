#include "engine/engine.h"

#include <sys/eventfd.h>

#include "collect/gate/gating.h"
#include "collect/uprobes/uprobes.h"
#include "engine/control/control.h"
#include "engine/drain/drain.h"
#include "engine/looker/looker.h"
#include "engine/resolver/resolver.h"
#include "engine/snapshots.h"

#define DEFAULT_LOOK_INTERVAL_NS (10 * NS_PER_S)
#define DEFAULT_LOOK_SHARE 0.05
#define JUDGED_LOOK_PATIENCE_NS (20 * NS_PER_S)
#define JUDGED_LOOK_POLL_US 10000

static const struct collector *const collectors[] = {
	[COLLECTED_BY_UPROBES] = &uprobes_collector,
	[COLLECTED_BY_GATE] = &gate_collector,
};

struct engine {
	struct source source;
	struct engine_options options; /* the caller's, with this engine's own parts and defaults */
	struct memory_use memory;
	struct mailboxes mailboxes;
	struct ebpf *ebpf;
	struct modules *modules;
	struct snapshots *snapshots;
	struct drain *drain;
	struct resolver *resolver;
	struct control *control;
	struct looker *looker;
	struct look_pace look_pace;
	int departures_fd;
	int detached_fd;
};

static int take_snapshot(struct source *source, struct error *err G_GNUC_UNUSED,
			 struct snapshot **out)
{
	*out = snapshots_take(((struct engine *)source)->snapshots, TAKE_ALL);
	return 0;
}

static void take_command(struct source *source, enum source_command command)
{
	control_post(&((struct engine *)source)->mailboxes.control,
		     (struct control_message){
			     .kind = command == SOURCE_STOP ? CONTROL_END : CONTROL_SCAN_LEAKS });
}

static int start_threads(struct engine *engine, struct error *err)
{
	const struct engine_options *options = &engine->options;
	struct mailboxes *to = &engine->mailboxes;
	struct ebpf *ebpf = engine->ebpf;

	to->drain.streams[to->drain.stream_count++] = ebpf->rings;
	struct dispatch_parts for_drain = { options, &engine->memory, ebpf->anchor_tids,
					    &to->resolver, &to->control };
	int rc = drain_start(&to->drain, for_drain, err, &engine->drain);
	if (rc < 0)
		return rc;

	engine->resolver = resolver_start(
		&to->resolver, (struct resolver_parts){ engine->modules, ebpf->rules, ebpf->targets,
							&engine->memory.kept_copies, options->log,
							&to->drain, &to->control });

	engine->looker = looker_start(&to->looker,
				      (struct looker_parts){ options, &engine->memory, &to->drain,
							     &to->resolver, &to->control });

	struct collection_parts collection = { collectors[options->coverage.collection],
					       ebpf,
					       engine->modules,
					       &options->coverage,
					       options->follow_forks,
					       options->silent,
					       options->leaks || options->no_touches };
	engine->control = control_start((struct control_parts){
		options, collection, &engine->memory, &to->control, &to->drain, &to->resolver,
		&to->looker, engine->departures_fd, engine->detached_fd, engine->source.ended_fd });
	return 0;
}

int engine_new(const struct engine_options *options, struct error *err, struct engine **out)
{
	AUTO(engine_free) struct engine *engine = g_new0(struct engine, 1);
	struct memory_use *memory = &engine->memory;

	engine->options = *options;
	engine->options.debug.memory = &memory->symbols;
	engine->options.look_interval_ns = options->look_interval_ns ?: DEFAULT_LOOK_INTERVAL_NS;
	engine->options.look_pace = options->look_pace ?: &engine->look_pace;
	engine->look_pace.share = DEFAULT_LOOK_SHARE;
	engine->detached_fd = eventfd(0, EFD_CLOEXEC);
	engine->source =
		(struct source){ take_snapshot, take_command, .ended_fd = eventfd(0, EFD_CLOEXEC) };
	engine->departures_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	memory_use_init(memory, options->max_memory_bytes, coverage_is_sampled(&options->coverage),
			&engine->mailboxes.drain);
	mailboxes_open(&engine->mailboxes, memory->shares.waiting_copy_bytes);
	engine->modules = modules_new((struct module_options){
		options->allocator_file, options->allocator_prefix, &engine->options.debug,
		options->resident, options->no_python });
	engine->snapshots = snapshots_new((struct snapshots_parts){
		&engine->options, memory, engine->modules, &engine->mailboxes });

	int rc = ebpf_load(&options->coverage, options->ring_bytes ?: memory->shares.ring_bytes,
			   options->max_memory_bytes, err, &engine->ebpf)
			 ?: start_threads(engine, err);
	if (rc == 0)
		*out = MOVE(engine);
	return rc;
}

void engine_free(struct engine *engine)
{
	if (engine->control) {
		control_stop(engine->control);
		looker_stop(engine->looker);
		resolver_stop(engine->resolver);
		drain_stop(engine->drain);
	}
	mailboxes_close(&engine->mailboxes);
	g_clear_pointer(&engine->ebpf, ebpf_free);
	snapshots_free(engine->snapshots);
	modules_free(engine->modules);
	auto_close(&engine->source.ended_fd);
	auto_close(&engine->departures_fd);
	auto_close(&engine->detached_fd);
	g_free(engine);
}

int engine_add(struct engine *engine, uint32_t pid, struct error *err)
{
	struct control_message request = { CONTROL_ADD, .pid = pid, .err = err };
	return control_ask(&engine->mailboxes.control, request).rc;
}

void engine_start(struct engine *engine)
{
	control_ask(&engine->mailboxes.control, (struct control_message){ .kind = CONTROL_BEGIN });
}

int engine_launch(struct engine *engine, struct launch *launch, struct error *err)
{
	struct control_message request = { CONTROL_LAUNCH, .launch = launch, .err = err };
	return control_ask(&engine->mailboxes.control, request).rc;
}

void engine_detach(struct engine *engine, uint32_t pid)
{
	control_ask(&engine->mailboxes.control,
		    (struct control_message){ CONTROL_DETACH, .pid = pid });
}

void engine_scan_leaks(struct engine *engine, uint32_t pid)
{
	control_ask(&engine->mailboxes.control,
		    (struct control_message){ CONTROL_SCAN_LEAKS, .pid = pid });

	struct control_message request = { .kind = CONTROL_LOOK_PROGRESS };
	uint64_t until_ns = clock_now_ns() + JUDGED_LOOK_PATIENCE_NS;
	while (control_ask(&engine->mailboxes.control, request).is_judging &&
	       clock_now_ns() < until_ns)
		g_usleep(JUDGED_LOOK_POLL_US);
}

int engine_detached_fd(const struct engine *engine)
{
	return engine->detached_fd;
}

double engine_look_progress(struct engine *engine)
{
	struct control_message request = { .kind = CONTROL_LOOK_PROGRESS };
	return control_ask(&engine->mailboxes.control, request).progress;
}

void engine_skip_looks(struct engine *engine)
{
	control_ask(&engine->mailboxes.control,
		    (struct control_message){ .kind = CONTROL_SKIP_LOOKS });
}

int engine_departures_fd(const struct engine *engine)
{
	return engine->departures_fd;
}

struct snapshot *engine_snapshot_departed(struct engine *engine)
{
	return snapshots_take(engine->snapshots, TAKE_DEPARTED);
}

struct source *engine_source(struct engine *engine)
{
	return &engine->source;
}
