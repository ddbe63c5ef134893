#include "engine/control/look_schedule.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "engine/shared/look_job.h"
#include "look/pace.h"
#include "look/probable.h"
#include "profile/kind_history.h"
#include "snapshot/snapshot_size.h"

/* Kept looks are charged to the profiles' share, and must not crowd the profiles out. */
#define SHARE_PER_KEPT_BYTE 4
#define NOTABLE_MAPPED_BYTES (1 << 20)
#define SPARE_PER_NOTABLE_BYTE 8
#define FIRST_LOOK_NS (2 * NS_PER_S)
#define CANCEL_PATIENCE_NS (2 * NS_PER_S)
#define CANCEL_POLL_US 1000
#define NO_MEMORY_FOR_LOOK "it has no memory to keep another look; " RAISE_MEMORY_CAP

/* A process that is no longer probed, and has a look to come. */
struct unprobed {
	struct image_facts *image;
	struct process *process;
	int memory_fd; /* see struct look_job */
	bool is_alone; /* so the next look is not its last */
};

struct look_schedule {
	const struct control_parts *parts;
	struct image_table *images;
	const GPtrArray *targets;
	GArray *unprobed;
	GQueue jobs; /* posted and not yet answered, oldest first */
	int64_t kept_bytes;
	unsigned last_looks; /* posted since none was awaited */
	bool skips;
};

static void clear_unprobed(void *data)
{
	struct unprobed *unprobed = data;
	process_unref(unprobed->process);
	auto_close(&unprobed->memory_fd);
}

struct look_schedule *look_schedule_new(const struct control_parts *parts,
					struct image_table *images, const GPtrArray *targets)
{
	struct look_schedule *schedule = NEW(struct look_schedule, parts, images, targets,
					     .unprobed = ARRAY_OF(struct unprobed));
	g_array_set_clear_func(schedule->unprobed, clear_unprobed);
	return schedule;
}

void look_schedule_free(struct look_schedule *schedule)
{
	g_queue_clear_full(&schedule->jobs, (GDestroyNotify)look_job_unref);
	g_array_unref(schedule->unprobed);
	g_free(schedule);
}

static bool takes_looks(const struct look_schedule *schedule)
{
	return !schedule->parts->options->no_look && !schedule->skips;
}

static void charge(struct look_schedule *schedule, struct image_looks *own, int64_t bytes)
{
	memory_use_charge(schedule->parts->memory, bytes - own->charged_bytes);
	schedule->kept_bytes += bytes - own->charged_bytes;
	own->charged_bytes = bytes;
}

void look_schedule_forget(struct look_schedule *schedule, struct image_facts *image)
{
	charge(schedule, &image->looks, 0);
}

static void fail(struct image_looks *own, const char *cause)
{
	g_free(own->failure);
	own->failure = g_strdup(cause);
}

static bool has_room_for(const struct look_schedule *schedule, const struct image_looks *own)
{
	uint64_t most_bytes = schedule->parts->memory->shares.profile_bytes / SHARE_PER_KEPT_BYTE;
	return own->latest || (uint64_t)schedule->kept_bytes < most_bytes;
}

/* glibc has no heap until the first call, which is not for want of a walker. */
static bool has_no_heap_yet(const struct image_facts *image, const struct look *look)
{
	const struct module *allocator = image_allocator_in_use(image);

	return look->depth == LOOK_PAGES && look->resident.mapped_bytes < NOTABLE_MAPPED_BYTES &&
	       allocator && g_str_equal(allocator->plan->allocator, "glibc");
}

/* Takes ownership of `look`, which has yet to be shared. */
static void keep(struct look_schedule *schedule, struct image_facts *image, struct look *look)
{
	struct image_looks *own = &image->looks;

	if (has_no_heap_yet(image, look))
		warnings_remove(look->warnings, WARNING_UNKNOWN_ALLOCATOR);
	own->series = own->series ?: look_series_new();
	look_series_add(own->series, look);
	look_unref(own->latest);
	own->latest = look;
	fail(own, NULL);
	charge(schedule, own,
	       (int64_t)(look_bytes(look) + look_series_bytes(own->series) +
			 (own->marks.bits ? g_bytes_get_size(own->marks.bits) : 0)));
}

static void post(struct look_schedule *schedule, struct look_job *job)
{
	const struct image_facts *image = image_table_find(schedule->images, job->id);
	struct root_marks marks = image->looks.marks;

	job->tracks_pools = image->probed.shows_small_objects;
	job->kinds.marks =
		(struct root_marks){ marks.time_ns, marks.bits ? g_bytes_ref(marks.bits) : NULL };
	g_queue_push_tail(&schedule->jobs, job);
	looker_post(schedule->parts->looker, job);
}

/* `id` is 0 for any image. */
static bool has_job(const struct look_schedule *schedule, uint32_t id, enum tracked_source source)
{
	for (const GList *link = schedule->jobs.head; link; link = link->next) {
		const struct look_job *job = link->data;
		if ((!id || job->id == id) && job->source == source && !job->meter.is_cancelled)
			return true;
	}
	return false;
}

static void cancel_background(const struct look_schedule *schedule, uint32_t id)
{
	for (const GList *link = schedule->jobs.head; link; link = link->next) {
		struct look_job *job = link->data;
		if (!job->is_last && job->id == id)
			job->meter.is_cancelled = true;
	}
}

static enum tracked_source source_of(const struct look_schedule *schedule,
				     const struct image_facts *image, enum tracked_source otherwise)
{
	return image->image.from_start && coverage_is_whole(&schedule->parts->options->coverage)
		       ? TRACKED_ALL_ALONG
		       : otherwise;
}

static struct look_job *job_for(const struct unprobed *unprobed, enum tracked_source source)
{
	struct look_job *job = look_job_new(unprobed->image->image.id, unprobed->process, source);

	job->memory_fd = fcntl(unprobed->memory_fd, F_DUPFD_CLOEXEC, 0);
	job->is_last = !unprobed->is_alone;
	return job;
}

static struct unprobed *find_unprobed(const struct look_schedule *schedule,
				      const struct image_facts *image)
{
	FOR_EACH(struct unprobed, unprobed, schedule->unprobed) {
		if (unprobed->image == image)
			return unprobed;
	}
	return NULL;
}

static void let_go(struct look_schedule *schedule, struct unprobed *unprobed)
{
	unprobed->image->looks.is_awaited = false;
	g_array_remove_index(schedule->unprobed,
			     unprobed - (struct unprobed *)schedule->unprobed->data);
	if (!schedule->unprobed->len)
		schedule->last_looks = 0;
	eventfd_write(schedule->parts->departures_fd, 1);
}

void look_schedule_want_first(struct look_schedule *schedule, const struct target *target)
{
	target->image->looks.wants_first = takes_looks(schedule);
}

/* Most programs that begin during a run are gone before their first look is due. Verdicts rest
 * on looks, and need several however short the run. */
static uint64_t due_ns(const struct look_schedule *schedule, const struct image_facts *image)
{
	uint64_t interval_ns = schedule->parts->options->look_interval_ns;
	uint64_t start_ns = image->image.start_ns, tried_ns = image->looks.tried_ns;
	const struct look *latest = image->looks.latest;

	if (image->looks.wants_first)
		return 0;
	if (latest && latest->depth != LOOK_HOLDERS)
		return MAX(start_ns, tried_ns) + interval_ns;
	if (!tried_ns)
		return start_ns + MIN(interval_ns, FIRST_LOOK_NS);
	return tried_ns + look_gap_within_ns(tried_ns - start_ns, interval_ns);
}

static bool is_sooner(const struct look_schedule *schedule, const struct image_facts *image,
		      uint64_t *by_ns)
{
	if (due_ns(schedule, image) >= *by_ns)
		return false;
	*by_ns = due_ns(schedule, image);
	return true;
}

/* Resident engines share a pace, and the image that has waited longest is the first within it. */
static uint64_t slack_ns(const struct look_schedule *schedule, const struct image_facts *image)
{
	uint64_t waited_ns = clock_now_ns() - MAX(image->image.start_ns, image->looks.tried_ns);

	return LOOK_PACE_SLACK_NS + (schedule->parts->options->resident ? waited_ns : 0);
}

static void start_soonest(struct look_schedule *schedule)
{
	const struct engine_options *options = schedule->parts->options;
	const struct target *probed = NULL;
	const struct unprobed *alone = NULL;
	uint64_t by_ns = clock_now_ns();

	FOR_EACH_POINTER(const struct target, target, schedule->targets)
		probed = is_sooner(schedule, target->image, &by_ns) ? target : probed;
	FOR_EACH(const struct unprobed, unprobed, schedule->unprobed)
		alone = is_sooner(schedule, unprobed->image, &by_ns) ? unprobed : alone;
	if (!probed && !alone)
		return;

	/* Only a resident engine can be given any number of targets that want a first look. */
	struct image_facts *image = alone ? alone->image : probed->image;
	if ((!image->looks.wants_first || options->resident) &&
	    !look_pace_allows(options->look_pace, slack_ns(schedule, image)))
		return;

	if (!has_room_for(schedule, &image->looks)) {
		image->looks.wants_first = false;
		image->looks.tried_ns = clock_now_ns();
		fail(&image->looks, NO_MEMORY_FOR_LOOK);
	} else if (alone) {
		post(schedule, job_for(alone, TRACKED_NOWHERE));
	} else {
		post(schedule, look_job_new(image->image.id, probed->probed.process,
					    source_of(schedule, image, TRACKED_IN_DRAIN)));
	}
}

void look_schedule_advance(struct look_schedule *schedule)
{
	for (guint i = schedule->unprobed->len; i-- > 0;) {
		struct unprobed *unprobed = &g_array_index(schedule->unprobed, struct unprobed, i);
		if (unprobed->is_alone && process_has_ended(unprobed->process))
			let_go(schedule, unprobed);
	}
	if (takes_looks(schedule) && !schedule->jobs.length)
		start_soonest(schedule);
}

/* BPF counts a target's execs before the drain has heard of them. */
static bool is_probed(const struct look_schedule *schedule, const struct image_facts *image)
{
	FOR_EACH_POINTER(const struct target, target, schedule->targets) {
		if (target->image == image)
			return probed_image_is_running(&target->probed);
	}
	return false;
}

static void take_job(struct look_schedule *schedule, struct image_facts *image,
		     struct look_job *job)
{
	struct image_looks *own = &image->looks;
	const struct image_facts *first = image->profile->pdata[0];

	own->wants_first = false;
	own->tried_ns = clock_now_ns();
	if (job->look && !has_room_for(schedule, own)) {
		fail(own, NO_MEMORY_FOR_LOOK);
	} else if (job->look) {
		job->look->time_ns = job->source == TRACKED_IN_STOP
					     ? image->leak_outcome->time_ns
					     : job->began_ns - first->image.start_ns;
		if (job->source == TRACKED_NOWHERE && own->latest)
			probable_inherit(job->look, own->latest);
		root_marks_clear(&own->marks);
		own->marks = (struct root_marks){ job->kinds.marks.time_ns,
						  MOVE(job->kinds.marks.bits) };
		own->went_on_alone |= job->source == TRACKED_NOWHERE;
		keep(schedule, image, MOVE(job->look));
	} else if (job->failure.code != -ESRCH) {
		fail(own, job->failure.text);
	} else if (job->source == TRACKED_IN_STOP) {
		own->unjudged_cause = "it ended, or called exec, before its blocks had their types";
	}
}

void look_schedule_take_answer(struct look_schedule *schedule)
{
	AUTO(look_job_unref) struct look_job *job = g_queue_pop_head(&schedule->jobs);
	struct image_facts *image = image_table_find(schedule->images, job->id);
	struct unprobed *unprobed = find_unprobed(schedule, image);

	if (!job->meter.is_cancelled && image && (unprobed || is_probed(schedule, image))) {
		take_job(schedule, image, job);
		if (unprobed && (job->is_last || job->failure.code < 0))
			let_go(schedule, unprobed);
	}
	look_schedule_advance(schedule);
}

static bool is_giving_up(const struct look_schedule *schedule)
{
	for (const GList *link = schedule->jobs.head; link; link = link->next) {
		const struct look_job *job = link->data;
		if (job->meter.is_cancelled && !job->is_done)
			return true;
	}
	return false;
}

void look_schedule_before_scan(struct look_schedule *schedule, const struct target *target)
{
	struct memory_use *memory = schedule->parts->memory;

	for (const GList *link = schedule->jobs.head; link; link = link->next) {
		struct look_job *job = link->data;
		if (job->source == TRACKED_IN_STOP ? job->id == target->image->image.id
						   : !job->is_last)
			job->meter.is_cancelled = true;
	}
	if (!is_giving_up(schedule))
		return;

	uint64_t notable_bytes = memory_use_spare_bytes(memory) / SPARE_PER_NOTABLE_BYTE;
	uint64_t until_ns = clock_now_ns() + CANCEL_PATIENCE_NS;
	while (is_giving_up(schedule) && memory_use_of_looks(memory) > notable_bytes &&
	       clock_now_ns() < until_ns)
		g_usleep(CANCEL_POLL_US);
}

void look_schedule_after_scan(struct look_schedule *schedule, const struct target *target,
			      struct stopped_look *stopped)
{
	struct image_facts *image = target->image;

	image->looks.unjudged_cause = NULL;
	if (!takes_looks(schedule)) {
		stopped_look_free(stopped);
		return;
	}

	struct look_job *job =
		look_job_new(image->image.id, target->probed.process, TRACKED_IN_STOP);
	stopped->held_ns = image->leak_outcome->held_ns;
	schedule->parts->memory->waiting_bytes += stopped->bytes;
	job->stopped = stopped;
	job->is_last = image->looks.has_last = image->leak_outcome->is_last;
	post(schedule, job);
}

bool look_schedule_is_judging(const struct look_schedule *schedule)
{
	return has_job(schedule, 0, TRACKED_IN_STOP);
}

static void await(struct look_schedule *schedule, struct unprobed unprobed)
{
	unprobed.image->looks.is_awaited = true;
	schedule->last_looks += !unprobed.is_alone;
	g_array_append_val(schedule->unprobed, unprobed);
}

/* An exec from here on goes unseen by BPF, but leaves this descriptor with the old program. */
void look_schedule_before_detach(const struct look_schedule *schedule, struct target *target)
{
	if (takes_looks(schedule) && !target->probed.shared->exit && !target->image->looks.has_last)
		target->memory_fd = process_open_file(target->probed.process, "mem", O_RDONLY);
}

/* A look that is under way is given up: it knows few tracked blocks, if any, and the last one would
 * have to wait for it. */
void look_schedule_after_detach(struct look_schedule *schedule, struct target *target,
				enum end_reason reason)
{
	struct image_facts *image = target->image;
	struct image_looks *own = &image->looks;
	AUTO(close) int memory_fd = MOVE_FD(target->memory_fd);

	cancel_background(schedule, image->image.id);
	own->wants_first = false;
	if (has_job(schedule, image->image.id, TRACKED_IN_STOP)) {
		await(schedule,
		      (struct unprobed){ image, process_ref(target->probed.process), -1, false });
		return;
	}
	if (memory_fd < 0 || reason == END_EXITED)
		return;
	if (!has_room_for(schedule, own)) {
		fail(own, NO_MEMORY_FOR_LOOK);
		return;
	}

	struct unprobed unprobed = { image, process_ref(target->probed.process), MOVE_FD(memory_fd),
				     reason == END_BUDGET &&
					     engine_options_look_alone(schedule->parts->options) };
	struct look_job *job = job_for(&unprobed, source_of(schedule, image, TRACKED_POSTED));
	if (job->source == TRACKED_POSTED)
		drain_post(schedule->parts->drain,
			   (struct drain_message){ DRAIN_LIST_TRACKED, job->id,
						   .blocks.list = &job->tracked });
	await(schedule, unprobed);
	post(schedule, job);
}

bool look_schedule_goes_on_alone(const struct look_schedule *schedule)
{
	FOR_EACH(const struct unprobed, unprobed, schedule->unprobed) {
		if (unprobed->is_alone)
			return true;
	}
	return false;
}

void look_schedule_end(struct look_schedule *schedule)
{
	FOR_EACH(struct unprobed, unprobed, schedule->unprobed) {
		uint32_t id = unprobed->image->image.id;
		if (!unprobed->is_alone)
			continue;
		/* The look that has the tracked blocks is the only source of probable stacks. */
		if (!has_job(schedule, id, TRACKED_POSTED))
			cancel_background(schedule, id);
		unprobed->is_alone = false;
		schedule->last_looks++;
		post(schedule, job_for(unprobed, TRACKED_NOWHERE));
	}
}

void look_schedule_skip(struct look_schedule *schedule)
{
	schedule->skips = true;
	for (const GList *link = schedule->jobs.head; link; link = link->next)
		((struct look_job *)link->data)->meter.is_cancelled = true;
	for (guint i = schedule->unprobed->len; i-- > 0;) {
		struct unprobed *unprobed = &g_array_index(schedule->unprobed, struct unprobed, i);
		if (!unprobed->image->looks.latest)
			fail(&unprobed->image->looks, "the run was ended before the look was done");
		else if (unprobed->image->looks.has_last)
			unprobed->image->looks.unjudged_cause =
				"the run was ended before the last look was done";
		let_go(schedule, unprobed);
	}
}

bool look_schedule_is_awaited(const struct look_schedule *schedule)
{
	return schedule->unprobed->len;
}

double look_schedule_progress(const struct look_schedule *schedule)
{
	const struct look_job *job = schedule->jobs.head ? schedule->jobs.head->data : NULL;
	double done = schedule->last_looks - MIN(schedule->unprobed->len, schedule->last_looks);

	if (job && job->is_last && job->meter.expected_bytes)
		done += MIN((double)job->meter.read_bytes / (double)job->meter.expected_bytes, 1);
	return done / MAX(schedule->last_looks, 1);
}
