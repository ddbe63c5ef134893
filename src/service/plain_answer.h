/* service/plain_answer.h: the first screen's answer for a running process, in the plain sentences
 * that status and the journal share. */
#pragma once
#include "report/views/answer.h"

struct plain_answer {
	struct answer *answer;
	GPtrArray *sentences; /* printable: all of the memory, what grows, and the next step */
	struct labeler *labeler;
};

/* The process must outlive it. */
struct plain_answer *plain_answer_new(const struct process_snapshot *process);
void plain_answer_free(struct plain_answer *plain); /* accepts NULL */
DEFINE_AUTO(struct plain_answer, plain_answer_free)

/* Of its causes or, if there are none, of the memory or heap; 0 if that is not known to grow. */
int64_t plain_answer_bytes_per_hour(const struct plain_answer *plain);

/* "allocated in add_audit orders.cc:18 < main orders.cc:40", from the caller that its stacks share.
 * It is not printable yet. */
char *plain_answer_place(const struct plain_answer *plain, const struct cause *cause);
