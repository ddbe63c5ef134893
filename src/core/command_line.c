#include "core/command_line.h"

#include <elf.h>

/* The process starts with argc, argv, envp and the auxiliary vector on its stack. After those come
 * the bytes that AT_RANDOM points to, and the strings. */
#define MOST_VECTOR_WORDS (1 << 16)
#define MOST_ARGUMENTS 4096
#define MOST_TEXT_BYTES (128 << 10)
#define WORD_BYTES sizeof(uint64_t)

/* 0 if it is not found. */
static uint64_t find_argc(const struct memory_view *memory, const struct core_notes *notes)
{
	uint64_t random = core_notes_auxv(notes, AT_RANDOM), first[2];
	bool is_past_auxv = false;

	if (!random || !bytes_copy(notes->auxv, 0, first, sizeof(first)))
		return 0;
	for (uint64_t i = 1, at = random & -WORD_BYTES; i < MOST_VECTOR_WORDS; i++) {
		uint64_t word = memory_view_word(memory, at -= WORD_BYTES);
		if (is_past_auxv && word && word <= MOST_ARGUMENTS)
			return at;
		is_past_auxv |=
			word == first[0] && memory_view_word(memory, at + WORD_BYTES) == first[1];
	}
	return 0;
}

/* Only strings that follow one another are the kernel's. A program that has set its title may point
 * to copies of what it wanted hidden. */
static char **read_arguments(const struct memory_view *memory, uint64_t argc_address)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_autofree char *text = g_malloc0(MOST_TEXT_BYTES + 1);
	uint64_t count = memory_view_word(memory, argc_address);
	uint64_t start = memory_view_word(memory, argc_address + WORD_BYTES);
	const struct map_entry *stack = spans_find(memory->regions, start);

	if (!stack || !stack->is_main_stack)
		return NULL;
	memory_view_read(memory, start, text, MIN(MOST_TEXT_BYTES, stack->end - start));

	/* getopt moves the pointers about, but keeps them all. */
	uint64_t last = 0;
	for (size_t i = 1; i <= count; i++)
		last = MAX(last, memory_view_word(memory, argc_address + i * WORD_BYTES) - start);
	if (last >= stack->end - start)
		return NULL;

	/* A title may have joined the strings, and what follows them is the environment. */
	for (size_t i = 0, at = 0; i < count && at <= MIN(last, MOST_TEXT_BYTES - 1);
	     i++, at += strlen(text + at) + 1)
		g_strv_builder_add(words, text + at);
	return g_strv_builder_end(words);
}

char **core_command_line(const struct memory_view *memory, const struct core_notes *notes)
{
	uint64_t argc_address = notes->arguments ? find_argc(memory, notes) : 0;
	g_auto(GStrv) words = argc_address ? read_arguments(memory, argc_address) : NULL;
	g_autofree char *joined = words ? g_strjoinv(" ", words) : NULL;

	if (joined && g_str_has_prefix(joined, notes->arguments))
		return MOVE(words);
	return g_strsplit(notes->arguments ?: "", " ", 0);
}
