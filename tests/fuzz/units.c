/* Sizes, times and percentages, as they are typed. */
#include "base/units.h"

#include <math.h>

#include "support/fuzz.h"

typedef int parser(const char *text, struct error *err, uint64_t *out);

/* Case and surrounding blanks change nothing, and a refusal keeps its examples. */
static bool parse_both_ways(parser *parse, const char *text, uint64_t *value)
{
	g_autofree char *upper = g_ascii_strup(text, -1);
	g_autofree char *padded = g_strconcat(" \t", upper, "\r\n", NULL);
	struct error err;
	uint64_t again = *value = 0;

	int rc = parse(text, &err, value);
	if (rc < 0) {
		check_refusal(rc, &err);
		g_assert_nonnull(strstr(err.text, "such as"));
	}
	g_assert_cmpint(parse(padded, &err, &again), ==, rc);
	g_assert_cmpuint(again, ==, *value);
	g_assert_cmpuint(*value, <=, INT64_MAX);
	return rc == 0;
}

/* What heapwatch prints can be typed back, to within its one decimal. */
static void check_printed_size(uint64_t bytes)
{
	uint64_t again;

	if (bytes < 1000ULL << 40) {
		g_assert_true(parse_both_ways(units_parse_size, units_size(bytes).text, &again));
		g_assert_cmpfloat(fabs((double)again - bytes), <=, 0.051 * bytes);
	}
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	uint64_t bytes, ns, plain;
	struct error err;
	double share = 0;

	bool is_size = parse_both_ways(units_parse_size, text, &bytes);
	bool is_time = parse_both_ways(units_parse_time, text, &ns);
	bool is_percent = units_parse_budget(text, &err, &share) == 0;

	check_printed_size(bytes);
	g_assert_true(g_ascii_isdigit(*units_time(ns).text));
	g_assert_true(share >= 0 && isfinite(share));
	if (g_ascii_isdigit(*text) &&
	    g_ascii_string_to_unsigned(text, 10, 0, 1ULL << 53, &plain, NULL))
		g_assert_true(is_size && bytes == plain);
	return is_size || is_time || is_percent;
}

void fuzz_seeds(void)
{
	seed_text("4096");
	seed_text("1.5 GiB");
	seed_text("8388607t");
	seed_text("500ms");
	seed_text("106751d");
	seed_text("2.5%");
}
