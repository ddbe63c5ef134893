#include "leaks/running_threads.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "leaks/tcb.h"
#include "proc/fields.h"

#define MOST_UNMATCHED 256 /* threads whose id in their own namespace is looked up */

static char *read_of_thread(const struct memory_view *memory, uint32_t tid, const char *file)
{
	g_autofree char *name = g_strdup_printf("task/%u/%s", tid, file);
	return fields_read(memory->directory_fd, name, NULL);
}

/* The file says "running", or ends with the stack pointer and the instruction pointer. */
static uint64_t read_stack_pointer(const struct memory_view *memory, uint32_t tid)
{
	g_autofree char *text = read_of_thread(memory, tid, "syscall");
	g_auto(GStrv) words = g_strsplit(text ?: "", " ", -1);
	guint count = g_strv_length(words);

	return count > 2 ? g_ascii_strtoull(words[count - 2], NULL, 16) : 0;
}

/* glibc gives the kernel the head of each thread's robust list, which is in the TCB. */
static uint64_t tcb_by_robust_list(const struct memory_view *memory, uint32_t tid)
{
	uint64_t head = 0, words[GLIBC_SELF_WORD + 1];
	size_t head_bytes;

	if (syscall(SYS_get_robust_list, tid, &head, &head_bytes) < 0 || !head)
		return 0;
	for (uint64_t at = head & -TCB_ALIGNMENT; head - at < TCB_WORDS * sizeof(uint64_t);
	     at -= TCB_ALIGNMENT) {
		memory_view_words(memory, at, words, G_N_ELEMENTS(words));
		if (at && tcb_is_at(at, words))
			return at;
	}
	return 0;
}

static uint32_t own_tid(const struct memory_view *memory, uint32_t tid)
{
	g_autofree char *status = read_of_thread(memory, tid, "status");
	char *at = (char *)fields_find(status, "NSpid:");

	while (at && *at && *at != '\n' && g_ascii_isdigit(at[*at == '\t']))
		tid = g_ascii_strtoull(at, &at, 10);
	return tid;
}

struct found_tcb {
	struct span stack; /* first, for memory/spans.h */
	uint64_t address;
	uint32_t tid;
};

static GArray *find_tcbs(const struct memory_view *memory)
{
	g_autoptr(GArray) candidates = tcb_candidates(memory);
	GArray *found = ARRAY_OF(struct found_tcb);
	uint64_t words[TCB_WORDS], covered_to = 0;

	FOR_EACH(const uint64_t, tcb, candidates) {
		memory_view_words(memory, *tcb, words, TCB_WORDS);
		struct found_tcb one = {
			tcb_own_stack(words, *tcb).span, *tcb,
			words[tcb_is_at(*tcb, words) ? GLIBC_TID_WORD : MUSL_TID_WORD]
		};
		if (one.stack.end && one.stack.start >= covered_to) {
			g_array_append_val(found, one);
			covered_to = one.stack.end;
		}
	}
	return found;
}

/* For musl, which has no robust list until a thread needs one. */
static void match_by_shape(const struct memory_view *memory, GArray *places)
{
	g_autoptr(GArray) tcbs = NULL;
	unsigned unmatched = 0;

	FOR_EACH(struct thread_place, place, places) {
		if (place->tcb || place->is_main)
			continue;
		tcbs = tcbs ?: find_tcbs(memory);

		const struct found_tcb *around = spans_find(tcbs, place->stack_pointer);
		place->tcb = around ? around->address : 0;
		if (around || ++unmatched > MOST_UNMATCHED)
			continue;
		uint32_t tid = own_tid(memory, place->tid);
		FOR_EACH(const struct found_tcb, tcb, tcbs)
			place->tcb = tcb->tid == tid ? tcb->address : place->tcb;
	}
}

GArray *running_threads_find(const struct memory_view *memory)
{
	GArray *places = ARRAY_OF(struct thread_place);
	int fd = openat(memory->directory_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir) DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
	g_autofree char *status = fields_read(memory->directory_fd, "status", NULL);

	for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
		uint32_t tid = g_ascii_strtoull(entry->d_name, NULL, 10);
		if (!tid)
			continue;
		struct thread_place place = { tid, tid == fields_number(status, "Tgid:"),
					      read_stack_pointer(memory, tid),
					      tcb_by_robust_list(memory, tid), NULL };
		g_array_append_val(places, place);
	}
	match_by_shape(memory, places);
	return places;
}
