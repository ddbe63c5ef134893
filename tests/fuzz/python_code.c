/* The names and line table of a Python code object. The first byte chooses how they are read. */
#include "runtimes/python/build.h"
#include "runtimes/python/code_table.h"
#include "support/fuzz.h"

#define MINORS (PYTHON_NEWEST_MINOR - PYTHON_OLDEST_MINOR + 1)
#define CODE 1

static struct python_codes *read_code(const uint8_t *data, size_t size, size_t piece_bytes)
{
	struct python_codes *codes = python_codes_new(PYTHON_OLDEST_MINOR + data[0] % MINORS, NULL);

	for (int text = 0; text < HW_PYTHON_TEXTS; text++) {
		for (size_t start = 0; start < size - 1; start += piece_bytes) {
			struct hw_python_text_record piece = {
				.code = CODE,
				.first_line = 100,
				.start = start,
				.text = text,
				.bytes = MIN(piece_bytes, size - 1 - start),
				.character_bytes = 1 << data[0] / MINORS % 3,
				.is_last = start + piece_bytes >= size - 1,
			};
			memcpy(piece.data, data + 1 + start, piece.bytes);
			python_codes_add(codes, &piece);
		}
	}
	return codes;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	if (size < 2)
		return false;

	AUTO(python_codes_free)
	struct python_codes *whole = read_code(data, size, HW_PYTHON_PIECE_BYTES);
	AUTO(python_codes_free) struct python_codes *pieces = read_code(data, size, 8);
	bool has_line = false;

	for (int32_t offset_bytes = 0; offset_bytes < 4096;
	     offset_bytes += 2 + offset_bytes / 4 * 2) {
		struct hw_python_entry entry = { CODE, offset_bytes, 0 };
		struct symbol one = python_codes_name(whole, &entry);
		struct symbol other = python_codes_name(pieces, &entry);

		g_assert_cmpuint(one.line, ==, other.line);
		g_assert_cmpuint(one.line, <=, INT32_MAX);
		g_assert_cmpstr(one.function, ==, other.function);
		has_line |= one.line != 0;
	}
	return has_line;
}

void fuzz_seeds(void)
{
	seed_text("\x06\x04\x01\x08\xff\xfe\x7f");
	seed_text("\x07\x04\x01\x02\x80\x08\xfe");
	seed_text("\x02\xd1\x01\x01\xf8\xe9\x45\x02\xf1\x03\x01\x02\x03\x81\x11");
}
