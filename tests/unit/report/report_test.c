#include <criterion/criterion.h>

#include "report/formats/format_table.h"
#include "report/text/amounts.h"
#include "report/views/view_table.h"

Test(report, names_and_endings_match_in_either_case)
{
	struct error err;
	const struct report_format *format;
	enum metric metric;
	enum view view;

	cr_assert_eq(report_format_by_path("/tmp/a.txt/Heap.JSON", &err, &format), 0);
	cr_expect_str_eq(format->name, "json");
	cr_assert_eq(report_format_by_name("Text", &err, &format), 0);
	cr_expect_str_eq(format->name, "text");
	cr_assert_eq(metric_by_name("GROWTH", &err, &metric), 0);
	cr_expect_eq(metric, METRIC_GROWTH);
	cr_assert_eq(view_by_name("tree", &err, &view), 0);
	cr_expect_eq(view, VIEW_TREE);
}

Test(report, a_wrong_name_gets_the_choices)
{
	struct error err;
	const struct report_format *format;
	enum metric metric;

	cr_assert_lt(metric_by_name("size", &err, &metric), 0);
	cr_expect_str_eq(err.text, "'size' is not a metric; choose live, peak, allocs, allocated, "
				   "temporary or growth");
	cr_assert_lt(report_format_by_path("heap", &err, &format), 0);
	cr_expect(strstr(err.text, ".txt") && strstr(err.text, ".json"), "%s", err.text);
}

Test(amounts, a_share_is_all_or_nothing_only_if_it_is)
{
	cr_expect_str_eq(amount_share(9999, 10000).text, ">99%");
	cr_expect_str_eq(amount_share(1, 10000).text, "<1%");
	cr_expect_str_eq(amount_share(7, 7).text, "100%");
	cr_expect_str_eq(amount_share(0, -7).text, "0%");
	cr_expect_str_eq(amount_share(0, 0).text, "-");
}

Test(amounts, a_rate_has_few_digits)
{
	cr_expect_str_eq(amount_rate(61 << 20).text, "+61 MiB/h");
	cr_expect_str_eq(amount_rate(-1536).text, "-1.5 KiB/h");
	cr_expect_str_eq(amount_rate(3).text, "+3 B/h");
}
