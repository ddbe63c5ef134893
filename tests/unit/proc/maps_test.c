#include <criterion/criterion.h>

#include "proc/maps.h"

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
