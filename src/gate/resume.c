#include "gate/resume.h"

#include <sys/ptrace.h>
#include <sys/ucontext.h>
#include <sys/uio.h>

#include "gate/memory.h"

/* How far above a stack pointer the frame of the handler that it is in can be. */
#define SEARCHED_BYTES (256 << 10)
/* A handler on a signal stack leads to another stack, and the frames on that. */
#define MAX_STACKS 4

/* The segment registers, as the kernel saves them for 64-bit code. */
#define SAVED_SEGMENTS 0x002b000000000033

/* The read ends at a page that the thread itself could not read, such as the next stack's guard. */
static void search_stacks(uint32_t tid, uint64_t sp, uint64_t *words, GArray *points)
{
	uint64_t starts[MAX_STACKS] = { sp };

	for (size_t stack = 0, stacks = 1; stack < stacks; stack++) {
		uint64_t start = starts[stack] & -8ULL;
		ssize_t bytes =
			process_vm_readv((pid_t)tid, &(struct iovec){ words, SEARCHED_BYTES }, 1,
					 &(struct iovec){ (void *)start, SEARCHED_BYTES }, 1, 0);

		for (ssize_t i = REG_CSGSFS; i < bytes / 8; i++) {
			if (words[i] != SAVED_SEGMENTS)
				continue;
			const uint64_t *saved = &words[i - REG_CSGSFS];
			struct resume_point point = { saved[REG_RIP], NULL,
						      start + (&saved[REG_RIP] - words) * 8, NULL };
			g_array_append_val(points, point);
			if (saved[REG_RSP] - start >= (uint64_t)bytes && stacks < MAX_STACKS)
				starts[stacks++] = saved[REG_RSP];
		}
	}
}

GArray *resume_points(struct hold *hold)
{
	GArray *points = g_array_new(FALSE, FALSE, sizeof(struct resume_point));
	g_autofree uint64_t *words = g_malloc(SEARCHED_BYTES);

	for (size_t i = 0; i < hold_thread_count(hold); i++) {
		struct held_thread *thread = hold_thread(hold, i);
		g_array_append_val(
			points, ((struct resume_point){ thread->registers.rip, thread, 0, hold }));
		search_stacks(thread->tid, thread->registers.rsp, words, points);
	}
	return points;
}

static void set_registers(void *argument)
{
	struct held_thread *thread = argument;
	ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->registers);
}

bool resume_move(struct resume_point *point, int memory, uint64_t pc)
{
	point->pc = pc;
	if (!point->thread)
		return memory_write(memory, point->saved_at, &pc, sizeof(pc));
	point->thread->registers.rip = pc;
	hold_call(point->hold, set_registers, point->thread);
	return !point->thread->is_asleep;
}
