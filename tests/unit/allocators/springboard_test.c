#include <criterion/criterion.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "allocators/place_redirects.h"
#include "allocators/planning.h"
#include "machine/abi.h"

#define RET 0xc3

/* Where the caller's register is saved, from the CFA; or 0 if it is not on the stack. */
static int64_t saved_at(Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	cr_assert_eq(dwarf_frame_register(frame, number, room, &ops, &count), 0);
	if (count == 0)
		return 0;
	cr_assert_eq(count, 2, "register %d has an unusual rule", number);
	return (int64_t)ops[1].number;
}

/* An unwinder must find there the very frame that a stub lays out. */
static void expect_frame(Dwarf_Frame *frame, struct springboard board)
{
	Dwarf_Op *cfa;
	size_t count;

	cr_assert_eq(dwarf_frame_cfa(frame, &cfa, &count), 0);
	cr_assert(count == 1 && cfa->atom == DW_OP_bregx);
	cr_expect_eq(cfa->number, board.uses_bp ? DWARF_FRAME_POINTER : DWARF_STACK_POINTER);
	cr_expect_eq(cfa->number2, board.uses_bp ? 16 : board.frame_bytes + 8U);
	cr_expect_eq(board.frame_bytes % 16, 8);
	cr_expect_eq(saved_at(frame, DWARF_RETURN_ADDRESS), -8);
	cr_expect_eq(saved_at(frame, DWARF_FRAME_POINTER), board.uses_bp ? -16 : 0);
	for (int number = 0; number < DWARF_RETURN_ADDRESS; number++) {
		if (number != DWARF_FRAME_POINTER && number != DWARF_STACK_POINTER)
			cr_expect_eq(saved_at(frame, number), 0, "register %d is saved", number);
	}
}

/* False if the file has no springboard. */
static bool check_file(const char *path)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open_fd(fd);
	struct springboard board = elf ? springboard_find(elf) : (struct springboard){ 0 };
	if (!board.frame_bytes)
		return false;

	uint64_t address;
	cr_assert(elf_file_address_of(elf, board.file_offset, &address));
	cr_expect_eq(elf->contents.data[board.file_offset], RET, "%s", path);

	Elf *other = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(other);
	g_autofree Dwarf_Frame *frame = NULL;
	cr_assert_eq(dwarf_cfi_addrframe(cfi, address - 1, &frame), 0, "%s", path);
	expect_frame(frame, board);
	dwarf_cfi_end(cfi);
	elf_end(other);
	return true;
}

Test(springboard, libdw_sees_the_same_frame_in_each_system_library)
{
	g_autoptr(GDir) directory = g_dir_open(SYSTEM_LIBRARIES, 0, NULL);

	elf_version(EV_CURRENT);
	cr_assert(check_file(SYSTEM_LIBRARIES "libc.so.6"));
	for (const char *name; (name = g_dir_read_name(directory));) {
		g_autofree char *path = g_strconcat(SYSTEM_LIBRARIES, name, NULL);
		if (strstr(name, ".so.") && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
			check_file(path);
	}
}
