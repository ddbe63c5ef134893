#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>

#include "base/page.h"
#include "core/core_file.h"
#include "machine/thread.h"
#include "support/made_core.h"
#include "support/scratch_root.h"

static struct scratch_root *root;
static struct core_file *core;
static struct error err;

static void setup(void)
{
	root = scratch_root_new();
}

static void teardown(void)
{
	core_close(core);
	scratch_root_free(root);
}

TestSuite(core_file, .init = setup, .fini = teardown);

static int open_named(const char *name)
{
	g_autofree char *path = scratch_path(root, name);

	g_clear_pointer(&core, core_close);
	return core_open(path, root->path, NULL, &err, &core);
}

static int open_bytes(const void *bytes, size_t size)
{
	g_autofree char *path = scratch_path(root, "core");

	unlink(path); /* GLib would not truncate it */
	cr_assert(g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE,
					   0600, NULL));
	return open_named("core");
}

static void open_made(struct made_core options)
{
	g_autoptr(GByteArray) bytes = made_core(options);
	cr_assert_eq(open_bytes(bytes->data, bytes->len), 0, "%s", err.text);
}

static const struct map_entry *region_at(uint64_t page)
{
	const struct map_entry *region = spans_find(core->memory->regions, page * page_bytes());
	cr_assert_not_null(region);
	return region;
}

static uint64_t pages_in(const GArray *spans)
{
	return spans_overlap(spans, (struct span){ 0, UINT64_MAX }) / page_bytes();
}

static void expect_process(void)
{
	const struct held_thread *thread = &g_array_index(core->threads, struct held_thread, 1);
	g_autofree char *words = g_strjoinv("|", core->cmdline);

	cr_expect_eq(core->pid, 42);
	cr_expect_eq(core->ppid, 7);
	cr_expect_str_eq(core->comm, "svc");
	cr_expect_str_eq(words, "svc|--name|a b");
	cr_expect_eq(core->signal, SIGSEGV);
	cr_assert_eq(core->threads->len, 2);
	cr_expect_eq(thread->tid, 42);
	cr_expect_eq(registers_instruction_pointer(&thread->registers),
		     (PROGRAM_PAGE + 1) * page_bytes() + 42);
	cr_assert_eq(g_bytes_get_size(thread->vector_registers), 16);
	cr_expect_eq(*(const uint64_t *)g_bytes_get_data(thread->vector_registers, NULL), 42);
}

static void expect_memory(void)
{
	uint64_t word = (BREAK_PAGE + 2) * page_bytes() + 24;

	cr_expect_eq(core->memory->regions->len, 10);
	cr_expect(region_at(PROGRAM_PAGE + 1)->is_code);
	cr_expect_str_eq(region_at(PROGRAM_PAGE + 2)->path, MADE_CORE_PROGRAM);
	cr_expect_eq(region_at(PROGRAM_PAGE + 2)->file_offset, 2 * page_bytes());
	cr_expect(region_at(BREAK_PAGE)->is_break);
	cr_expect(region_at(SHARED_PAGE)->is_shared);
	cr_expect_eq(region_at(SHARED_PAGE)->file_page_bytes, page_bytes());
	cr_expect_not(region_at(GUARD_PAGE)->is_accessible);
	cr_expect(region_at(VDSO_PAGE)->is_vdso);
	cr_expect(region_at(STACK_PAGE)->is_main_stack);
	cr_expect_eq(pages_in(core->memory->resident), 5, "variables, break and stack");
	cr_expect_eq(pages_in(core->memory->runs), 6, "and the shared page");
	cr_expect_eq(memory_view_word(core->memory, word), word);
	cr_expect_eq(core->cut_bytes, 0);
	cr_expect_eq(core->omitted_bytes, 2 * page_bytes());
}

Test(core_file, the_kernels_and_gcores_say_the_same)
{
	for (int is_gcore = 0; is_gcore < 2; is_gcore++) {
		open_made((struct made_core){ .is_gcore = is_gcore });
		expect_process();
		expect_memory();
		cr_expect_eq(core->blank_bytes, is_gcore ? 0 : page_bytes());
	}
}

Test(core_file, holes_in_the_file_are_pages_of_zeros)
{
	g_autofree char *path = scratch_path(root, "sparse");

	for (int is_gcore = 0; is_gcore < 2; is_gcore++) {
		g_autoptr(GByteArray) bytes = made_core((struct made_core){ .is_gcore = is_gcore });
		g_autofree uint8_t *zeros = g_malloc0(page_bytes());
		AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

		for (size_t at = 0, size; at < bytes->len; at += size) {
			size = MIN(page_bytes(), bytes->len - at);
			if (memcmp(bytes->data + at, zeros, size) != 0)
				cr_assert_eq(pwrite(fd, bytes->data + at, size, (off_t)at),
					     (ssize_t)size);
		}
		cr_assert_eq(ftruncate(fd, bytes->len), 0);
		cr_assert_eq(open_named("sparse"), 0);
		expect_memory();
	}
}

Test(core_file, without_its_stack_all_anonymous_memory_was_filtered_out)
{
	open_made((struct made_core){ .without_anonymous = true });
	g_autofree char *words = g_strjoinv("|", core->cmdline);

	cr_expect_eq(core->omitted_bytes, 8 * page_bytes());
	cr_expect_str_eq(words, "svc|--name|a");
}

Test(core_file, a_count_of_segments_that_is_too_large_for_the_header_survives_a_cut)
{
	g_autoptr(GByteArray) bytes = made_core((struct made_core){ .extra_segments = 70000 });

	cr_assert_eq(open_bytes(bytes->data, bytes->len), 0);
	cr_expect_eq(core->memory->regions->len, 70010);
	cr_assert_eq(open_bytes(bytes->data, bytes->len - 100), 0);
	cr_expect_eq(core->memory->regions->len, 70010);
	cr_expect_eq(core->cut_bytes, page_bytes());
}

Test(core_file, cut_anywhere_it_says_so_and_gives_only_true_bytes)
{
	for (int is_gcore = 0; is_gcore < 2; is_gcore++) {
		g_autoptr(GByteArray) bytes = made_core((struct made_core){ .is_gcore = is_gcore });
		for (size_t size = 0; size < bytes->len; size += size < 1000 ? 23 : 331) {
			if (open_bytes(bytes->data, size) < 0) {
				cr_expect(size < 1000 && strstr(err.text, "cut short"), "%zu: %s",
					  size, err.text);
				continue;
			}
			uint64_t last = (BREAK_PAGE + 4) * page_bytes() - 8;
			cr_expect_gt(core->cut_bytes, 0);
			cr_expect_eq(memory_view_word(core->memory, last),
				     memory_view_has(core->memory, last) ? last : 0);
		}
	}
}

static int open_program(const char *path, uint8_t build)
{
	g_autoptr(GByteArray) page = made_program_page(build);

	scratch_write(root, path, (const char *)page->data, page->len);
	AUTO(close) int fd = memory_view_open_file(core->memory, region_at(PROGRAM_PAGE + 1));
	return MIN(fd, 0);
}

Test(core_file, only_the_very_build_is_opened)
{
	open_made((struct made_core){ 0 });

	cr_expect_eq(open_program("elsewhere/svc", 1), -ENOENT);
	cr_expect_eq(open_program(MADE_CORE_PROGRAM, 1), 0);
	cr_expect_eq(open_program(MADE_CORE_PROGRAM, 2), -ESTALE);
	cr_expect_eq(open_program("svc", 1), 0, "by its name alone");
}

static void expect_refusal(int rc, const char *remedy)
{
	cr_expect_lt(rc, 0);
	cr_expect_not_null(strstr(err.text, remedy), "%s", err.text);
}

static int open_with_byte(size_t offset, uint8_t value)
{
	g_autoptr(GByteArray) bytes = made_core((struct made_core){ 0 });

	bytes->data[offset] = value;
	return open_bytes(bytes->data, bytes->len);
}

Test(core_file, what_is_no_core_gets_its_own_remedy)
{
	size_t second_load = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr);

	expect_refusal(open_bytes("\x28\xb5\x2f\xfd...", 7), "zstd -d");
	expect_refusal(open_bytes("\x04\x22\x4d\x18...", 7), "lz4 -d");
	expect_refusal(open_bytes("\x1f\x8b...", 5), "gunzip");
	expect_refusal(open_bytes("SQLite format 3", 16), "heapwatch report");
	expect_refusal(open_bytes("text", 4), "gcore PID");
	expect_refusal(open_with_byte(offsetof(Elf64_Ehdr, e_type), ET_DYN), "is a program");
	expect_refusal(open_with_byte(EI_CLASS, ELFCLASS32), "32-bit");
	expect_refusal(open_with_byte(offsetof(Elf64_Ehdr, e_machine), EM_S390),
		       "another kind of machine");
	expect_refusal(open_with_byte(second_load + offsetof(Elf64_Phdr, p_vaddr), 1), "damaged");
	expect_refusal(open_named("."), "--root");
	expect_refusal(open_named("absent"), "No such file");
	scratch_fifo(root, "pipe");
	expect_refusal(open_named("pipe"), "save the core");
}

Test(core_file, a_cancelled_meter_ends_the_reading)
{
	g_autofree char *path = scratch_path(root, "core");
	struct memory_meter meter = { .is_cancelled = true };
	struct core_file *other = NULL;

	open_made((struct made_core){ 0 });
	cr_expect(core_is_elf(path));
	cr_expect_eq(core_open(path, NULL, &meter, &err, &other), -ECANCELED);
}
