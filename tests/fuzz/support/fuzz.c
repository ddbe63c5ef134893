#include "support/fuzz.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "symbols/file_view.h"

#define BOM "\xef\xbb\xbf"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *program;
static GString *seed_list; /* paths with commas between, for -seed_inputs */

static void ignore_notice(const char *line G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one(data, size);
	return 0;
}

static const char *own_path(const char *folder, const char *name)
{
	g_autofree char *path = g_strdup_printf("%s.%s/%s", program, folder, name);
	g_autofree char *parent = g_path_get_dirname(path);

	if (g_quark_try_string(path) == 0)
		g_assert_no_errno(g_mkdir_with_parents(parent, 0700));
	return g_intern_string(path);
}

static const char *write_file(const char *path, const void *data, size_t size)
{
	/* A new file each time, as ext4 sends one that was truncated to the disk on close. */
	unlink(path);
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT, 0600);
	g_assert_cmpint(write(fd, data, size), ==, size);
	return path;
}

int LLVMFuzzerInitialize(const int *argc G_GNUC_UNUSED, char ***argv)
{
	program = **argv;
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
	log_divert(ignore_notice, NULL);

	/* A list, because each file system gives a folder's files in an order of its own. */
	seed_list = g_string_new(NULL);
	fuzz_seeds();
	write_file(own_path("seeds", "list"), seed_list->str, seed_list->len);
	return 0;
}

static void add_seed(const void *data, size_t size, bool is_good)
{
	static unsigned count;
	g_autofree char *name = g_strdup_printf("%u", ++count);
	const char *path = write_file(own_path("seeds", name), data, size);

	g_string_append_printf(seed_list, "%s%s", seed_list->len ? "," : "", path);
	if (fuzz_one(data, size) != is_good)
		g_error("the seed %s is %s", path, is_good ? "refused" : "accepted");
}

void seed(const void *data, size_t size)
{
	add_seed(data, size, true);
}

void refused(const void *data, size_t size)
{
	add_seed(data, size, false);
}

void seed_text(const char *text)
{
	seed(text, strlen(text));
}

void seed_file(const char *path)
{
	g_autofree char *data = NULL;
	size_t size;

	if (!g_file_get_contents(path, &data, &size, NULL))
		g_error("cannot read %s; run this from the top of the tree", path);
	seed(data, size);
}

void take_bytes(const uint8_t **data, size_t *left, void *out, size_t size)
{
	size_t taken = MIN(size, *left);

	memset(out, 0, size);
	memcpy(out, *data, taken);
	*data += taken;
	*left -= taken;
}

GString *windows_text(const void *text, size_t size)
{
	GString *out = g_string_new(size >= 3 && memcmp(text, BOM, 3) == 0 ? "" : BOM);

	for (const char *c = text; size--; c++) {
		if (*c == '\n' && (c == text || c[-1] != '\r'))
			g_string_append_c(out, '\r');
		g_string_append_c(out, *c);
	}
	return out;
}

const char *scratch_path(const char *name)
{
	return own_path("scratch", name);
}

const char *scratch_write(const char *name, const void *data, size_t size)
{
	return write_file(scratch_path(name), data, size);
}

const struct module_file *scratch_module(const void *data, size_t size)
{
	static const struct debug_search no_search;
	static struct module_file file = { -1, -1, "/module", &no_search };

	if (file.root_fd < 0)
		file.root_fd = open(scratch_path("."), O_PATH);
	auto_close(&file.fd);
	file.fd = open(scratch_write("module", data, size), O_RDONLY);
	return &file;
}

void check_refusal(int rc, const struct error *err)
{
	g_assert_cmpint(rc, <, 0);
	g_assert_cmpint(rc, ==, err->code);
	g_assert_cmpuint(strlen(err->text), >, 0);
}

/* These three replace symbols/file_view.c, because ASan does not see a read past a mapped file. */
struct bytes file_view_open(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	if (size <= 0)
		return (struct bytes){ 0 };

	uint8_t *data = g_malloc0(size + 1);
	g_assert_cmpint(pread(fd, data, size, 0), ==, size);
	return (struct bytes){ data, size };
}

void file_view_drop_pages(struct bytes view G_GNUC_UNUSED)
{
}

void file_view_close(struct bytes view)
{
	g_free((void *)view.data);
}
