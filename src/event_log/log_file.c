#include "event_log/log_file.h"

#include <errno.h>

#include "event_log/log_format.h"
#include "profile/block.h"

#define FORMAT_VERSION 1
#define LATEST_NS (INT64_MAX / 4)
#define MOST_SUM (1ULL << 60)

bool log_file_recognises(const char *path)
{
	uint32_t magic = 0;
	AUTO(fclose)
	FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
	return file && fread(&magic, sizeof(magic), 1, file) == 1 && magic == SYSPROF_CAPTURE_MAGIC;
}

bool log_frame_is(const SysprofCaptureFrame *frame, const char *metadata_id)
{
	const SysprofCaptureMetadata *metadata = (const void *)frame;
	return frame->type == SYSPROF_CAPTURE_FRAME_METADATA &&
	       strncmp(metadata->id, metadata_id, sizeof(metadata->id)) == 0;
}

static bool has_text_after(const SysprofCaptureFrame *frame, size_t bytes)
{
	return frame->len > bytes && memchr((const char *)frame + bytes, 0, frame->len - bytes);
}

static bool is_sound(const SysprofCaptureFrame *frame)
{
	const SysprofCaptureAllocation *allocation = (const void *)frame;

	switch (frame->type) {
	case SYSPROF_CAPTURE_FRAME_ALLOCATION:
		return frame->len >= sizeof(*allocation) && frame->time >= 0 &&
		       frame->time < LATEST_NS &&
		       frame->len >= sizeof(*allocation) + allocation->n_addrs * sizeof(uint64_t);
	case SYSPROF_CAPTURE_FRAME_MAP:
		return has_text_after(frame, sizeof(SysprofCaptureMap));
	case SYSPROF_CAPTURE_FRAME_PROCESS:
		return has_text_after(frame, sizeof(SysprofCaptureProcess));
	case SYSPROF_CAPTURE_FRAME_METADATA:
		return has_text_after(frame, sizeof(SysprofCaptureMetadata)) &&
		       frame->time < LATEST_NS;
	default:
		return frame->type != 0;
	}
}

/* Of a fact's numbers, after that of its program. */
static uint64_t number_at(const SysprofCaptureFrame *frame, unsigned index)
{
	char *text = (char *)((const SysprofCaptureMetadata *)frame)->metadata;

	for (unsigned i = 0; i <= index; i++)
		g_ascii_strtoull(text, &text, 10);
	return g_ascii_strtoull(text, NULL, 10);
}

/* Adds a sound frame's sizes and counts to `sum`, since a profile does not check for overflow. */
static bool adds_up(const SysprofCaptureFrame *frame, unsigned __int128 *sum)
{
	const SysprofCaptureAllocation *allocation = (const void *)frame;

	if (frame->type == SYSPROF_CAPTURE_FRAME_ALLOCATION)
		*sum += CLAMP(allocation->alloc_size, 0, (int64_t)BLOCK_MAX_BYTES);
	else if (log_frame_is(frame, LOG_LOSS))
		*sum += (unsigned __int128)number_at(frame, 0) + number_at(frame, 1) +
			number_at(frame, 2);
	else if (log_frame_is(frame, LOG_MEMORY))
		return MAX(MAX(number_at(frame, 0), number_at(frame, 1)),
			   MAX(number_at(frame, 2), number_at(frame, 3))) <= BLOCK_MAX_BYTES;
	return *sum <= MOST_SUM;
}

static int cut(const char *path, struct error *err)
{
	return error_set(err, -EBADMSG, "%s is cut short; copy it again", path);
}

static int newer(const char *path, struct error *err)
{
	return error_set(err, -ENOTSUP,
			 "%s is a newer version of the event log; upgrade to read it", path);
}

static void keep(struct log_file *file, const SysprofCaptureFrame *frame)
{
	void *pid = GINT_TO_POINTER(frame->pid);
	bool describes = frame->type == SYSPROF_CAPTURE_FRAME_MAP ||
			 frame->type == SYSPROF_CAPTURE_FRAME_PROCESS ||
			 frame->type == SYSPROF_CAPTURE_FRAME_EXIT;

	if (frame->type == SYSPROF_CAPTURE_FRAME_ALLOCATION ||
	    (file->is_ours && (describes || frame->type == SYSPROF_CAPTURE_FRAME_METADATA))) {
		g_ptr_array_add(file->frames, (void *)frame);
	} else if (describes) {
		if (!g_hash_table_contains(file->descriptions, pid))
			g_hash_table_insert(file->descriptions, pid, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(file->descriptions, pid), (void *)frame);
	}
}

static int by_time(const void *a, const void *b)
{
	const SysprofCaptureFrame *const *first = a, *const *second = b;
	return COMPARE((*first)->time, (*second)->time);
}

static int scan(const char *path, struct error *err, struct log_file *file)
{
	const char *bytes = g_mapped_file_get_contents(file->mapping);
	size_t length = g_mapped_file_get_length(file->mapping);
	unsigned __int128 sum = 0;
	bool finished = false;

	for (size_t at = sizeof(SysprofCaptureFileHeader); at < length;) {
		const SysprofCaptureFrame *frame = (const void *)(bytes + at);
		size_t left = length - at;
		if (left < sizeof(*frame) || left < frame->len)
			return cut(path, err);
		if (frame->len < sizeof(*frame) || frame->len % SYSPROF_CAPTURE_ALIGN ||
		    !is_sound(frame) || !adds_up(frame, &sum))
			return error_set(
				err, -EBADMSG,
				"%s is corrupt (at byte %zu); copy it again, or record again", path,
				at);
		at += frame->len;

		if (log_frame_is(frame, LOG_BEGIN)) {
			file->is_ours = true;
			if (strcmp(((const SysprofCaptureMetadata *)frame)->metadata,
				   "0 " G_STRINGIFY(LOG_VERSION)) != 0)
				return newer(path, err);
		}
		keep(file, frame);
		finished = log_frame_is(frame, LOG_FINISH);
		if (frame->type == SYSPROF_CAPTURE_FRAME_ALLOCATION ||
		    log_frame_is(frame, LOG_PROGRAM) || log_frame_is(frame, LOG_END)) {
			file->start_ns = MIN(file->start_ns, (uint64_t)MAX(frame->time, 0));
			file->end_ns = MAX(file->end_ns, (uint64_t)MAX(frame->time, 0));
		}
	}
	if (file->is_ours && !finished)
		return cut(path, err);
	if (file->start_ns > file->end_ns)
		return error_set(err, -ENODATA,
				 "%s has no allocations; record with Sysprof's memory profiler "
				 "(--memprof), or heapwatch -o FILE.syscap",
				 path);
	/* Sysprof writes each thread's events in turn. */
	if (!file->is_ours)
		g_ptr_array_sort(file->frames, by_time);
	return 0;
}

int log_file_open(const char *path, struct error *err, struct log_file *file)
{
	g_autoptr(GError) error = NULL;
	*file = (struct log_file){
		g_mapped_file_new(path, FALSE, &error),
		g_ptr_array_new(),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		.start_ns = UINT64_MAX,
	};
	if (!file->mapping)
		return error_set(err, -EIO, "cannot read %s: %s", path, error->message);

	const SysprofCaptureFileHeader *header = (void *)g_mapped_file_get_contents(file->mapping);
	size_t length = g_mapped_file_get_length(file->mapping);
	if (length < sizeof(*header))
		return cut(path, err);
	if (header->magic != SYSPROF_CAPTURE_MAGIC || !header->little_endian)
		return error_set(err, -EINVAL, "%s is not an event log of a little-endian machine",
				 path);
	if (header->version > FORMAT_VERSION)
		return newer(path, err);

	g_autofree char *date = g_strndup(header->capture_time, sizeof(header->capture_time));
	g_autoptr(GDateTime) began = g_date_time_new_from_iso8601(date, NULL);
	file->wall_time_ns =
		began ? CLAMP(g_date_time_to_unix(began), 0, UINT32_MAX) * 1000000000 : 0;
	return scan(path, err, file);
}

void log_file_close(struct log_file *file)
{
	g_clear_pointer(&file->mapping, g_mapped_file_unref);
	g_ptr_array_unref(file->frames);
	g_hash_table_unref(file->descriptions);
}
