#include "service/plain_answer.h"

#include "base/units.h"
#include "report/look_facts.h"
#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "report/views/answer_text.h"
#include "report/views/findings.h"
#include "report/views/next_step.h"
#include "report/views/stack_text.h"
#include "snapshot/figures.h"

#define SENTENCE_WIDTH 200
#define FRAMES_NAMED 6

/* A report's steps are options of the command that made it. Here they are whole commands. */
static char *next_step(const struct answer *answer)
{
	uint32_t pid = answer->process->pid;

	switch (answer->step) {
	case STEP_SAMPLE_MORE:
		return g_strdup_printf(
			"Next: keep watching, or give its watch a sample_bytes well below %s.",
			units_size((int64_t)answer->process->coverage.sample_bytes).text);
	case STEP_ALLOW_LOOKS:
		return g_strdup(
			process_wanted_looks(answer->process)
				? "Next: restart the program, so that few of its blocks are "
				  "older than the profile."
				: "Next: let the service look at it, with inspect = yes.");
	case STEP_SCAN:
		return g_strdup_printf(
			"Next: heapwatch snapshot --leaks -p %u tells whether anything "
			"still points to those blocks.",
			pid);
	case STEP_SEE_HOLDER:
		return g_strdup_printf(
			"Next: find what should remove those blocks from their holder; "
			"heapwatch snapshot -p %u --view holders shows the path.",
			pid);
	case STEP_SEE_MAPPINGS:
		return g_strdup_printf(
			"Next: find what should unmap them; heapwatch snapshot -p %u "
			"--view mappings lists them all.",
			pid);
	case STEP_SEE_TOUCHES:
		return g_strdup_printf(
			"Next: find what that code keeps filling; heapwatch snapshot "
			"-p %u --view touches lists all that touches new pages.",
			pid);
	default:
		return answer_next_step(answer);
	}
}

/* Takes ownership of `styled`, which may be NULL. */
static void add(GPtrArray *sentences, char *styled)
{
	if (styled)
		g_ptr_array_add(sentences, styled);
}

static void remove_styles(char *text)
{
	char *kept = text;

	for (; *text; text++) {
		if (style_of_mark((guchar)*text) == STYLE_NONE)
			*kept++ = *text;
	}
	*kept = '\0';
}

struct plain_answer *plain_answer_new(const struct process_snapshot *process)
{
	static const struct report_options options = { 0 };
	struct labeler *labeler = labeler_new(process, &options);
	struct answer *answer = answer_new(process, labeler);
	GPtrArray *sentences = lines_new();

	add(sentences, resident_line(process, SENTENCE_WIDTH));
	if (answer_has_headline(answer))
		add(sentences, answer_headline(answer, NULL, SENTENCE_WIDTH));
	answer_add_details(sentences, answer, NULL, SENTENCE_WIDTH);
	findings_add(sentences, answer, NULL);
	add(sentences, next_step(answer));
	FOR_EACH_POINTER(char, sentence, sentences)
		remove_styles(sentence);
	return NEW(struct plain_answer, answer, sentences, labeler);
}

void plain_answer_free(struct plain_answer *plain)
{
	if (!plain)
		return;
	g_ptr_array_unref(plain->sentences);
	answer_free(plain->answer);
	labeler_free(plain->labeler);
	g_free(plain);
}

int64_t plain_answer_bytes_per_hour(const struct plain_answer *plain)
{
	const struct answer *answer = plain->answer;
	const struct process_snapshot *process = answer->process;

	if (answer->state != ANSWER_GROWING)
		return 0;
	if (answer->causes->len && !answer->unexplained_bytes_per_hour)
		return process_growth_bytes_per_hour(process)
			       ?: cause_at(answer->causes, 0)->bytes_per_hour;
	return trend_growth(answer->trend) ?: trend_growth(process->memory.anon_trend)
		?: process->look ? look_growth_bytes_per_hour(process) : trend_growth(process->trend);
}

char *plain_answer_place(const struct plain_answer *plain, const struct cause *cause)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(plain->labeler, cause_row(cause, 0)->node);
	const struct label *title = cause->label;
	GString *text = g_string_new(NULL);
	guint first = labels->len, named = 1;

	g_string_printf(text, "%s %s %s%s%s",
			cause->kind == CAUSE_BLOCKS	? "allocated"
			: cause->kind == CAUSE_MAPPINGS ? "mapped"
							: "first touched",
			cause->rows->len > 1 ? "under" : "in", title->name,
			title->source ? " " : "", title->source ?: "");
	g_autofree char *via =
		g_ptr_array_find(labels, title, &first) ? stack_via(labels, first) : NULL;
	if (via && title->precedence)
		g_string_append_printf(text, " via %s", via);
	for (guint i = first + 1; i < labels->len && named < FRAMES_NAMED; i++) {
		const struct label *label = labels->pdata[i];
		if (label->folded ||
		    (label->library && title->precedence == PRECEDENCE_APPLICATION))
			continue;
		g_string_append_printf(text, " < %s%s%s", label->name, label->source ? " " : "",
				       label->source ?: "");
		named++;
	}
	return g_string_free(text, FALSE);
}
