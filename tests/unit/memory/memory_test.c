#include <criterion/criterion.h>

#include "memory/memory.h"

Test(regions, private_huge_pages_are_anonymous_memory)
{
	g_autoptr(GArray) regions =
		regions_parse("200000-600000 rw-p 00000000 00:10 7      /anon_hugepage (deleted)\n"
			      "Anonymous:             0 kB\n"
			      "Private_Hugetlb:    2048 kB\n"
			      "VmFlags: rd wr mr mw me de ht\n");
	const struct region *region = (const void *)regions->data;

	cr_assert_eq(regions->len, 1);
	cr_expect_not(region->is_file);
	cr_expect_eq(region->written_bytes, 2 << 20);
}
