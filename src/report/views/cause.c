#include "report/views/cause.h"

#include "report/look_facts.h"

static void cause_clear(void *cause)
{
	g_clear_pointer(&((struct cause *)cause)->rows, g_array_unref);
}

GArray *causes_new(void)
{
	GArray *causes = ARRAY_OF(struct cause);

	g_array_set_clear_func(causes, cause_clear);
	return causes;
}

void cause_move(GArray *to, struct cause *cause)
{
	g_array_append_val(to, *cause);
	cause->rows = NULL;
}

static int faster_cause_first(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	return COMPARE(b->bytes_per_hour, a->bytes_per_hour) ?: COMPARE(a->kind, b->kind)
		?: COMPARE(cause_row(a, 0)->index, cause_row(b, 0)->index);
}

void cause_absorb(struct cause *cause, const struct cause *other)
{
	g_array_append_vals(cause->rows, other->rows->data, other->rows->len);
	cause->bytes_per_hour = bounded_sum(cause->bytes_per_hour, other->bytes_per_hour);
	cause->is_freed &= other->is_freed;
	if (cause->holder == NO_HOLDER)
		cause->holder = other->holder;
}

void causes_sort(GArray *causes)
{
	g_array_sort(causes, faster_cause_first);
}
