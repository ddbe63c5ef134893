#include <criterion/criterion.h>

#include "memory/maps.h"

Test(maps, only_executable_files_are_code_and_names_may_hold_spaces)
{
	g_autoptr(GArray) entries =
		maps_parse("1000-3000 r-xp 00002000 fe:00 42         /opt/my app/lib.so (deleted)\n"
			   "3000-4000 r--p 00004000 fe:00 42         /opt/my app/lib.so (deleted)\n"
			   "5000-6000 rwxp 00000000 00:00 0 \n"
			   "7000-8000 r-xp 00000000 00:00 0          [vdso]\n");
	const struct map_entry *entry = (const void *)entries->data;

	cr_assert_eq(entries->len, 4);
	cr_expect_str_eq(entry[0].path, "/opt/my app/lib.so");
	cr_expect(entry[0].start == 0x1000 && entry[0].end == 0x3000);
	cr_expect(entry[0].file_offset == 0x2000 && entry[0].inode == 42);
	cr_expect(entry[0].is_code && !entry[1].is_code && !entry[2].is_code && !entry[3].is_code);
}

Test(maps, anonymous_memory_with_the_name_of_a_file_is_not_code)
{
	g_autoptr(GArray) entries =
		maps_parse("200000-400000 rwxp 00000000 00:10 7      /anon_hugepage (deleted)\n"
			   "401000-402000 r-xp 00000000 00:06 4      /dev/zero\n"
			   "403000-404000 r-xs 00000000 00:01 9      /dev/zero (deleted)\n"
			   "405000-406000 rwxs 00000000 00:01 2      /SYSV0000002a (deleted)\n"
			   "407000-408000 r-xp 00000000 00:01 5      /memfd:plugin (deleted)\n");

	cr_assert_eq(entries->len, 5);
	for (guint i = 0; i < entries->len; i++)
		cr_expect_eq(g_array_index(entries, struct map_entry, i).is_code, i == 4);
}
