#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

static uint64_t parsed(int (*parse)(const char *, struct error *, uint64_t *), const char *text)
{
	struct error err;
	uint64_t value = 0;
	cr_assert_eq(parse(text, &err, &value), 0, "%s", err.text);
	return value;
}

Test(units, sizes_are_powers_of_1024_however_they_are_spelled)
{
	cr_expect_eq(parsed(units_parse_size, "4096"), 4096);
	cr_expect_eq(parsed(units_parse_size, "512k"), 524288);
	cr_expect_eq(parsed(units_parse_size, "512KiB"), 524288);
	cr_expect_eq(parsed(units_parse_size, " 1.5 GB\r\n"), 1610612736);
}

Test(units, a_bare_time_is_seconds)
{
	cr_expect_eq(parsed(units_parse_time, "30"), 30 * NS_PER_S);
	cr_expect_eq(parsed(units_parse_time, "500MS"), 500 * NS_PER_MS);
	cr_expect_eq(parsed(units_parse_time, "7d"), 604800 * NS_PER_S);
}

Test(units, times_add_up_as_reports_write_them)
{
	struct error err;
	uint64_t value;

	cr_expect_eq(parsed(units_parse_time, "1m30s"), 90 * NS_PER_S);
	cr_expect_eq(parsed(units_parse_time, "1h 5 min"), 3900 * NS_PER_S);
	cr_expect_eq(units_parse_time("1h30", &err, &value), -EINVAL);
	cr_expect_eq(units_parse_time("1 30s", &err, &value), -EINVAL);
	cr_expect_eq(units_parse_size("1M512K", &err, &value), -EINVAL);
}

Test(units, what_is_not_a_size_is_quoted_with_an_example)
{
	const char *bad[] = { "", "k", "-1", "1e3", "0x10", "1.2.3", "1,5G", "12Q", "nan", "." };
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
		struct error err;
		uint64_t value;
		cr_expect_eq(units_parse_size(bad[i], &err, &value), -EINVAL, "%s", bad[i]);
		cr_expect(strstr(err.text, bad[i]) && strstr(err.text, "512K"));
	}
}

Test(units, a_size_past_63_bits_is_refused)
{
	struct error err;
	uint64_t value;
	cr_expect_eq(units_parse_size("99999999T", &err, &value), -ERANGE);
}

Test(units, the_percent_sign_is_optional)
{
	struct error err;
	double share = 0;
	cr_assert_eq(units_parse_budget("2.5%", &err, &share), 0);
	cr_expect_float_eq(share, 0.025, 1e-12);
	cr_assert_eq(units_parse_budget("10", &err, &share), 0);
	cr_expect_float_eq(share, 0.1, 1e-12);
}

Test(units, figures_are_written_for_people)
{
	struct units_text written[] = {
		units_size(1023),
		units_size(1048575),
		units_size(-1536),
		units_count(-123456),
		units_count(1000),
		units_time(71 * NS_PER_S),
		units_time(250 * NS_PER_MS),
		units_time(12000 * NS_PER_S),
	};
	const char *expected[] = { "1023 B", "1.0 MiB", "-1.5 KiB", "-123,456",
				   "1,000",  "71s",	"250ms",    "3h20m" };
	for (size_t i = 0; i < sizeof(expected) / sizeof(*expected); i++)
		cr_expect_str_eq(written[i].text, expected[i]);
}
