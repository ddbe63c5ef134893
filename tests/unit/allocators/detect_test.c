#include <criterion/criterion.h>
#include <errno.h>

#include "allocators/planning.h"
#include "symbols/elf_file.h"

#define PLAIN "53 5b c3"
#define JEMALLOC SYSTEM_LIBRARIES "libjemalloc.so.2"
#define GLIBC SYSTEM_LIBRARIES "libc.so.6"
#define TCMALLOC SYSTEM_LIBRARIES "libtcmalloc.so.4"

static void expect_allocator(const char *path, const char *name, bool is_libc)
{
	AUTO(plan_free) struct plan *plan = must_plan_path(path);
	cr_assert_not_null(plan, "%s", path);
	cr_expect_str_eq(plan->allocator, name, "%s is %s", path, plan->allocator);
	cr_expect_eq(plan->is_libc, is_libc, "%s", path);
	for (guint i = 0; i < plan->warnings->len; i++)
		cr_expect_fail("%s: %s", path, warning_at(plan->warnings, i)->text);
}

Test(detect, names_each_allocator_shared_or_static)
{
	expect_allocator(GLIBC, "glibc", true);
	expect_allocator(FIXTURES "glibc-static", "glibc", true);
	expect_allocator(FIXTURES "glibc-static-pie", "glibc", true);
	expect_allocator("/usr/lib/x86_64-linux-musl/libc.so", "musl", true);
	expect_allocator(FIXTURES "musl-static", "musl", true);
	expect_allocator(JEMALLOC, "jemalloc", false);
	expect_allocator(FIXTURES "jemalloc-static", "jemalloc", false);
	expect_allocator(TCMALLOC, "tcmalloc", false);
	expect_allocator(FIXTURES "tcmalloc-static", "tcmalloc", false);
	expect_allocator(SYSTEM_LIBRARIES "libmimalloc.so.2", "mimalloc", false);
}

Test(detect, users_and_wrappers_are_not_allocators)
{
	cr_expect_null(must_plan_path("/lib64/ld-linux-x86-64.so.2"));
	cr_expect_null(must_plan_path(SYSTEM_LIBRARIES "libstdc++.so.6"));
	cr_expect_null(must_plan_path(SYSTEM_LIBRARIES "libglib-2.0.so.0"));
	cr_expect_null(must_plan_path(FIXTURES "jemalloc"));
	cr_expect_null(must_plan_path("Makefile"));

	EXPECT_PLAN(NULL, "none", { "zmalloc xmalloc", PLAIN }, { "zfree xfree", PLAIN });
	EXPECT_PLAN(NULL, "none", { "malloc", PLAIN }, { "free _dl_allocate_tls", PLAIN });
	EXPECT_PLAN(NULL, "none", { "my_mallocx", PLAIN });
}

Test(detect, a_stripped_executable_needs_its_debug_file)
{
	cr_expect_null(must_plan_path(FIXTURES "stripped"));
	cr_expect_not_null(strstr(explain_path(FIXTURES "stripped"), "--debug-dir"));
	expect_allocator(FIXTURES "stripped-with-debug", "glibc", true);
}

Test(detect, explains_an_absence_only_when_it_knows_why)
{
	cr_expect_null(explain_path(FIXTURES "glibc"));
	cr_expect_not_null(strstr(explain_path(FIXTURES "go-like"), "Go program"));
	cr_expect_not_null(strstr(explain_path(FIXTURES "musl-static"), "--allocator"));
	cr_expect_str_eq(explain_path("Makefile"), "it is not an x86-64 program");
}

Test(detect, finds_jemalloc_under_any_prefix)
{
	EXPECT_PLAN(NULL, "_rjem_malloc+0 alloc size=rdi; _rjem_sdallocx+0 free pointer=rdi",
		    { "_rjem_malloc", PLAIN }, { "_rjem_sdallocx", PLAIN });
	EXPECT_PLAN(NULL, "db_mallocx+0 alloc size=rdi; db_dallocx+0 free pointer=rdi",
		    { "db_mallocx", PLAIN }, { "db_dallocx", PLAIN });
}

Test(detect, a_static_libc_beside_another_allocator_is_probed_but_not_named)
{
	g_autoptr(GByteArray) image = tiny_library(
		FUNCTIONS({ "malloc", PLAIN }, { "_int_malloc", PLAIN }, { "je_malloc", PLAIN }));
	AUTO(plan_free) struct plan *plan = NULL;
	struct error err;

	cr_assert_eq(plan_image(image, NULL, &err, &plan), 0);
	cr_expect_str_eq(plan->allocator, "jemalloc");
	cr_expect(!plan->is_libc);
	cr_expect_eq(plan->probe_count, 2);
}

Test(detect, a_static_program_may_never_free)
{
	EXPECT_PLAN(NULL, "malloc+0 alloc size=rdi", { "malloc", PLAIN },
		    { "__simple_malloc", PLAIN });
}

Test(detect, aliases_share_a_probe_and_versions_are_ignored)
{
	EXPECT_PLAN(NULL, "malloc+0 alloc size=rdi; free+0 free pointer=rdi",
		    { "malloc@@V1 valloc", PLAIN }, { "free@V1 cfree _ZdlPv", PLAIN });
}

Test(detect, go_code_and_cgo_shims_are_never_probed)
{
	EXPECT_PLAN(NULL, "none", { "main.mallocx _cgo_1_Cfunc_mallocx", PLAIN },
		    { "main.dallocx _cgo_1_Cfunc_dallocx", PLAIN });
	EXPECT_PLAN(NULL, "none", { "runtime.text malloc", PLAIN }, { "free", PLAIN },
		    { "runtime.etext", PLAIN });
}

Test(detect, a_named_prefix_is_taken_at_its_word)
{
	EXPECT_PLAN("my_", "my_malloc+0 alloc size=rdi; my_free+0 free pointer=rdi",
		    { "my_malloc", PLAIN }, { "my_free", PLAIN });
	EXPECT_PLAN("x",
		    "xmalloc+0 alloc size=rdi | There is no xfree beside xmalloc, so its blocks "
		    "count as live unless another function that is probed frees them.",
		    { "xmalloc", PLAIN });
}

Test(detect, a_named_allocator_that_is_absent_is_an_error)
{
	struct plan *plan = NULL;
	struct error err;

	cr_expect_eq(plan_path(GLIBC, "my_", &err, &plan), -ENOENT);
	cr_expect(strstr(err.text, "my_malloc") && strstr(err.text, "--allocator"), "%s", err.text);
	cr_expect_eq(plan_path("Makefile", "", &err, &plan), -ENOEXEC);
	cr_expect_null(plan);
}

/* The call in the last function leads to the one before it. */
Test(detect, a_program_that_holds_a_copy_of_free_is_refused)
{
	g_autofree char *copied = describe_plan(FUNCTIONS({ "mi_malloc_aligned", PLAIN },
							  { "mi_free_generic.lto_priv.0", PLAIN },
							  { "main", "e8 bb ff ff ff c3" }),
						NULL);
	g_autofree char *called = describe_plan(FUNCTIONS({ "mi_malloc_aligned", PLAIN },
							  { "mi_free_generic.lto_priv.0", PLAIN },
							  { "mi_collect", "e8 bb ff ff ff c3" }),
						NULL);

	cr_expect(strstr(copied, "inlined, as in main") && strstr(copied, "-flto"), "%s", copied);
	cr_expect(g_str_has_prefix(called, "mi_malloc_aligned+"), "%s", called);
}

static bool covers(const char *path, const char *name)
{
	AUTO(plan_free) struct plan *plan = must_plan_path(path);
	AUTO(fclose) FILE *file = fopen(path, "r");
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open_fd(fileno(file));
	struct elf_function function;
	uint64_t offset = 0;

	for (size_t cursor = 0; !offset && elf_file_next_function(elf, &cursor, &function);) {
		if (strcmp(function.name, name) == 0)
			elf_file_offset_of(elf, function.address + 1, &offset);
	}
	cr_assert_neq(offset, 0, "%s has no %s", path, name);
	return plan_covers(plan, offset);
}

Test(detect, the_allocator_is_only_part_of_a_c_library)
{
	cr_expect(covers(GLIBC, "malloc"));
	cr_expect(covers(FIXTURES "glibc-static", "realloc"));
	cr_expect(covers(FIXTURES "musl-static", "__libc_malloc_impl"));
	cr_expect(!covers(GLIBC, "mmap"));
	cr_expect(!covers(GLIBC, "pthread_create"));
	cr_expect(!covers(FIXTURES "glibc-static", "munmap"));
	cr_expect(!covers(FIXTURES "jemalloc-static", "main"));
}

Test(detect, the_allocator_is_all_of_its_own_library_but_for_mmap)
{
	cr_expect(covers(JEMALLOC, "mallctl"));
	cr_expect(covers(TCMALLOC, "tc_version"));
	cr_expect(!covers(TCMALLOC, "mmap"));
}
