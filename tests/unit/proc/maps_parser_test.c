#include <criterion/criterion.h>

#include "proc/maps_parser.h"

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

Test(smaps, private_huge_pages_are_anonymous_memory)
{
	g_autoptr(GArray) entries =
		maps_parse("200000-600000 rw-p 00000000 00:10 7      /anon_hugepage (deleted)\n"
			   "Anonymous:             0 kB\n"
			   "Private_Hugetlb:    2048 kB\n"
			   "VmFlags: rd wr mr mw me de ht\n");
	const struct map_entry *entry = (const void *)entries->data;

	cr_assert_eq(entries->len, 1);
	cr_expect_not(entry->is_file);
	cr_expect_eq(entry->written_bytes, 2 << 20);
}

Test(smaps, details_belong_to_the_heading_above_them)
{
	g_autoptr(GArray) entries =
		maps_parse("1000-9000 rw-p 00000000 fe:00 42         /opt/lib.so\n"
			   "Rss:                  24 kB\n"
			   "Anonymous:             8 kB\n"
			   "Swap:                  4 kB\n"
			   "SwapPss:               4 kB\n"
			   "VmFlags: rd wr mr mw me\n"
			   "a000-c000 r--s 00000000 00:06 9          /dev/dri/card0\n"
			   "Rss:                   8 kB\n"
			   "VmFlags: rd sh mr me\n"
			   "e000-f000 rw-p 00000000 00:00 0          [stack]\n"
			   "VmFlags: rd wr mr mw me gd\n");
	const struct map_entry *entry = (const void *)entries->data;

	cr_assert_eq(entries->len, 3);
	cr_expect_eq(entry[0].written_bytes, 12 << 10);
	cr_expect(entry[0].may_become_writable && !entry[0].is_device && !entry[0].is_main_stack);
	cr_expect_eq(entry[1].written_bytes, 8 << 10);
	cr_expect(!entry[1].may_become_writable && entry[1].is_device);
	cr_expect(entry[2].is_main_stack && !entry[2].path && !entry[2].written_bytes);
}
