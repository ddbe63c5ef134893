#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "support/deadline.h"
#include "symbols/debug_file.h"
#include "symbols/specimen.h"

#define ALT_PATH "/usr/lib/debug/.dwz/x86_64-linux-gnu/fixture.debug"

TestSuite(debug_file, .init = set_deadline);

static char *build_id_path(const struct specimen *program, const char *directory)
{
	const char *id = elf_file_build_id(program->elf);
	return g_strdup_printf("%s/.build-id/%.2s/%s.debug", directory, id, id + 2);
}

Test(debug_file, is_found_by_build_id_in_the_targets_root)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");
	g_autofree char *path = build_id_path(program, "/usr/lib/debug");
	fixture_install("gcc.debug", program->root, path);

	expect_names(program, fixture_site("gcc", 0), INLINED_CALLS);
}

Test(debug_file, is_found_by_its_link_in_each_usual_place)
{
	const char *places[] = { "/bin/gcc.debug", "/bin/.debug/gcc.debug",
				 "/usr/lib/debug/bin/gcc.debug" };

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");
		fixture_install("gcc.debug", program->root, places[i]);
		expect_names(program, fixture_site("gcc", 0), INLINED_CALLS);
	}
}

Test(debug_file, of_another_build_or_the_module_itself_is_passed_over)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");
	g_autofree char *path = build_id_path(program, "/usr/lib/debug");
	fixture_install("gcc-dwarf4.debug", program->root, path);
	scratch_link(program->root, "/bin/gcc.debug", "program");
	cr_expect_null(debug_file_open(&program->file, program->elf));

	fixture_install("gcc.debug", program->root, "/bin/.debug/gcc.debug");
	expect_names(program, fixture_site("gcc", 0), INLINED_CALLS);
}

Test(debug_file, without_a_build_id_needs_the_right_checksum)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc-no-id.stripped");
	size_t size;
	g_autofree char *contents = fixture_read("gcc-no-id.debug", &size);

	scratch_write(program->root, "/bin/gcc-no-id.debug", contents, size + 1);
	expect_names(program, fixture_site("gcc-no-id", 0), "?");
	scratch_write(program->root, "/bin/gcc-no-id.debug", contents, size);
	expect_names(program, fixture_site("gcc-no-id", 0), INLINED_CALLS);
}

Test(debug_file, is_found_in_a_given_directory)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");
	g_autofree char *by_id = build_id_path(program, "");
	const char *cases[][2] = {
		{ "gcc.debug", by_id },
		{ "gcc.debug", "/gcc.debug" },
		{ "gcc.debug", "/bin/gcc.debug" },
		{ "gcc", "/program" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO(scratch_root_free) struct scratch_root *given = scratch_root_new();
		char *directories[] = { given->path, NULL };
		fixture_install(cases[i][0], given, cases[i][1]);
		program->search.directories = directories;
		expect_names(program, fixture_site("gcc", 0), INLINED_CALLS);
	}
}

Test(debug_file, is_not_reached_through_a_link_out_of_the_root_or_a_fifo)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");
	g_autofree char *outside = g_canonicalize_filename(SYMBOL_FIXTURES "/gcc.debug", NULL);
	g_autofree char *path = build_id_path(program, "/usr/lib/debug");
	scratch_link(program->root, path, outside);
	scratch_fifo(program->root, "/bin/gcc.debug");

	expect_names(program, fixture_site("gcc", 0), "?");
}

Test(debug_file, the_dwz_file_comes_from_the_targets_root)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.dwz");
	uint64_t site = fixture_site("gcc", 0);

	scratch_fifo(program->root, ALT_PATH);
	expect_names(program, site, "?:@inner < ?:@middle < outer:@outer");
	fixture_install("gcc.alt", program->root, ALT_PATH);
	expect_names(program, site, INLINED_CALLS);
}

static int listen_as_debuginfod(const struct scratch_root *cache)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	cr_assert_eq(bind(fd, (struct sockaddr *)&address, size), 0);
	cr_assert_eq(listen(fd, 1), 0);
	cr_assert_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);

	g_autofree char *url = g_strdup_printf("http://127.0.0.1:%u", ntohs(address.sin_port));
	g_setenv("DEBUGINFOD_URLS", url, TRUE);
	g_setenv("DEBUGINFOD_CACHE_PATH", cache->path, TRUE);
	g_setenv("no_proxy", "*", TRUE);
	return fd;
}

/* Returns the request. */
static void *serve_once(void *listener)
{
	AUTO(close) int fd = accept(GPOINTER_TO_INT(listener), NULL, NULL);
	char request[4096] = "";
	size_t size;
	g_autofree char *body = fixture_read("gcc.debug", &size);

	cr_expect_gt(read(fd, request, sizeof(request) - 1), 0);
	dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
	cr_expect_eq(write(fd, body, size), (ssize_t)size);
	return g_strdup(request);
}

Test(debug_file, debuginfod_is_asked_only_on_request_and_only_for_names)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");
	AUTO(scratch_root_free) struct scratch_root *cache = scratch_root_new();
	AUTO(close) int listener = listen_as_debuginfod(cache);
	uint64_t site = fixture_site("gcc", 0);

	expect_names(program, site, "?");
	program->search.debuginfod = true;
	cr_expect_null(debug_file_open(&program->file, program->elf));
	cr_assert_eq(poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, 0), 0);

	GThread *server = g_thread_new("debuginfod", serve_once, GINT_TO_POINTER(listener));
	expect_names(program, site, INLINED_CALLS);
	g_autofree char *request = g_thread_join(server);
	cr_expect_not_null(strstr(request, elf_file_build_id(program->elf)));
}
