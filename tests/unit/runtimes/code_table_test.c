#include "runtimes/python/code_table.h"

#include <criterion/criterion.h>

#include "symbols/symbol_list.h"

/* From 3.11: two code units on the first line, and then two on the next. */
#define TWO_LINES "\xd1\x01\x01\xd9\x01\x01"

static struct hw_python_text_record piece_of(uint64_t code, enum hw_python_text text,
					     const char *bytes)
{
	struct hw_python_text_record piece = { .code = code,
					       .first_line = 10,
					       .text = text,
					       .bytes = strlen(bytes),
					       .character_bytes = 1,
					       .is_last = true };
	memcpy(piece.data, bytes, piece.bytes);
	return piece;
}

static bool add(struct python_codes *codes, struct hw_python_text_record piece)
{
	return python_codes_add(codes, &piece);
}

static bool add_whole(struct python_codes *codes, uint64_t code)
{
	bool forgets = add(codes, piece_of(code, HW_PYTHON_NAME, "f"));
	forgets |= add(codes, piece_of(code, HW_PYTHON_FILE, "a.py"));
	return add(codes, piece_of(code, HW_PYTHON_LINES, TWO_LINES)) || forgets;
}

static struct symbol name_at(const struct python_codes *codes, uint64_t code, int32_t offset_bytes)
{
	return python_codes_name(codes, &(struct hw_python_entry){ code, offset_bytes, 0 });
}

Test(python_codes, two_threads_may_send_one_code_at_once)
{
	AUTO(python_codes_free) struct python_codes *codes = python_codes_new(11, NULL);
	struct hw_python_text_record first = piece_of(1, HW_PYTHON_NAME, "gr\xf6");
	struct hw_python_text_record second = piece_of(1, HW_PYTHON_NAME,
						       "\xdf"
						       "e");
	first.is_last = false;
	second.start = first.bytes;

	add(codes, first);
	add(codes, first);
	cr_expect_null(name_at(codes, 1, 0).function);
	add(codes, second);
	add(codes, second);
	cr_expect_str_eq(name_at(codes, 1, 0).function, "größe");
}

Test(python_codes, what_could_not_be_read_is_not_guessed)
{
	AUTO(python_codes_free) struct python_codes *codes = python_codes_new(11, NULL);
	struct hw_python_text_record lines = piece_of(1, HW_PYTHON_LINES, TWO_LINES);
	lines.is_cut = true;
	add(codes, lines);

	cr_expect_eq(name_at(codes, 1, 2).line, 10);
	cr_expect_eq(name_at(codes, 1, 4).line, 11);
	cr_expect_eq(name_at(codes, 1, 8).line, 0);
	cr_expect_null(name_at(codes, 1, 0).file);
	cr_expect_eq(name_at(codes, 2, 0).line, 0);
}

Test(python_codes, endless_new_code_stays_within_the_quota)
{
	struct quota quota = { .limit_bytes = 1 << 20 };
	struct python_codes *codes = python_codes_new(11, &quota);
	unsigned resends = 0;

	for (uint64_t code = 1; code <= 20000; code++) {
		resends += add_whole(codes, code);
		cr_assert_eq(name_at(codes, code, 4).line, 11, "code %lu", code);
		cr_assert_not_null(name_at(codes, code, 4).function);
		cr_assert(code == 1 || name_at(codes, code - 1, 4).line == 11);
	}
	cr_expect(resends >= 10 && resends < 100);
	cr_expect_null(name_at(codes, 1, 4).function);
	python_codes_free(codes);
	cr_expect_eq(quota.used_bytes, 0);
}

Test(symbol_list, a_line_has_one_number_and_none_without_room)
{
	struct quota quota = { .limit_bytes = 400 };
	AUTO(symbol_list_free) struct symbol_list *places = symbol_list_new(&quota);
	g_autofree char *name = g_strdup("f");

	uint32_t first = symbol_list_add(places, &(struct symbol){ "f", "a.py", .line = 1 });
	uint32_t second = symbol_list_add(places, &(struct symbol){ "f", "a.py", .line = 2 });
	uint32_t third = symbol_list_add(places, &(struct symbol){ "f", "b.py", .line = 1 });
	cr_expect_eq(symbol_list_add(places, &(struct symbol){ name, "a.py", .line = 1 }), first);
	cr_expect_eq(symbol_list_get(places, second)->line, 2);
	cr_expect_null(symbol_list_get(places, third)->function);
}
