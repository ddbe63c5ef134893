#include "symbols/debug_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <lzma.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/log.h"
#include "base/units.h"
#include "proc/root.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"
#define MAX_CHECKSUM_BYTES (2ULL << 30)
#define CHECKSUM_STEP_BYTES (1U << 20)
#define MAX_EMBEDDED_BYTES (128U << 20)

struct file_search {
	const struct module_file *module;
	const char *build_id; /* or NULL, and then the checksum decides */
	uint32_t crc;
	const char *link; /* the path that the module gives, or NULL */
	struct elf_file *found;
};

static uint32_t checksum_of(struct bytes contents)
{
	uint32_t crc = 0;

	for (size_t done = 0; done < contents.size; done += CHECKSUM_STEP_BYTES) {
		crc = crc32_z(crc, contents.data + done,
			      MIN(contents.size - done, CHECKSUM_STEP_BYTES));
		file_view_drop_pages(contents);
	}
	return crc;
}

static bool is_wanted(const struct file_search *search, const struct elf_file *candidate)
{
	if (search->build_id)
		return g_strcmp0(search->build_id, elf_file_build_id(candidate)) == 0;

	struct bytes contents = candidate->contents;
	if (contents.size <= MAX_CHECKSUM_BYTES)
		return checksum_of(contents) == search->crc;
	log_notice("the debug file of %s is over %s, too large to match by checksum, so it is not "
		   "used; link with --build-id",
		   search->module->path, units_size(MAX_CHECKSUM_BYTES).text);
	return false;
}

static bool is_same_file(int one_fd, int other_fd)
{
	struct stat one;
	struct stat other;
	return fstat(one_fd, &one) == 0 && fstat(other_fd, &other) == 0 &&
	       one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static struct elf_file *open_for(const struct module_file *module, int fd)
{
	struct module_file file = *module;

	file.fd = fd;
	return elf_file_open(&file);
}

static void try_fd(struct file_search *search, int fd)
{
	/* A debug file often has its module's name, and the module has the right build id too. */
	if (fd < 0 || is_same_file(fd, search->module->fd))
		return;

	AUTO(elf_file_close) struct elf_file *candidate = open_for(search->module, fd);
	if (candidate && is_wanted(search, candidate))
		search->found = MOVE(candidate);
}

/* The target chose the name, so its ".." must not climb out of the directory. */
static int open_below(int root_fd, const char *directory, const char *name)
{
	g_autofree char *inside = g_canonicalize_filename(name, "/");
	g_autofree char *path = g_build_filename(directory, inside, NULL);
	return root_open(root_fd, path);
}

static void try_path(struct file_search *search, int root_fd, const char *directory,
		     const char *name)
{
	if (search->found)
		return;

	AUTO(close) int fd = open_below(root_fd, directory, name);
	try_fd(search, fd);
}

/* Where the link leads from the module's directory, or from a folder in it. */
static char *follow_link(const struct file_search *search, const char *folder)
{
	g_autofree char *directory = g_path_get_dirname(search->module->path);
	g_autofree char *from = g_build_filename("/", directory, folder, NULL);
	return g_canonicalize_filename(search->link, from);
}

static void try_beside_module(struct file_search *search)
{
	if (!search->link)
		return;

	g_autofree char *beside = follow_link(search, ".");
	g_autofree char *hidden = follow_link(search, ".debug");
	try_path(search, search->module->root_fd, "/", beside);
	try_path(search, search->module->root_fd, "/", hidden);
}

static void try_debug_directory(struct file_search *search, int root_fd, const char *directory)
{
	if (search->build_id) {
		g_autofree char *name = g_strdup_printf(".build-id/%.2s/%s.debug", search->build_id,
							search->build_id + 2);
		try_path(search, root_fd, directory, name);
	}
	if (search->link) {
		g_autofree char *path = follow_link(search, ".");
		g_autofree char *name = g_path_get_basename(path);
		bool is_system = g_str_has_prefix(path, SYSTEM_DEBUG_DIR "/");
		try_path(search, root_fd, directory,
			 path + (is_system ? strlen(SYSTEM_DEBUG_DIR) : 0));
		try_path(search, root_fd, directory, name);
	}
	if (search->build_id) {
		g_autofree char *unstripped_copy = g_path_get_basename(search->module->path);
		try_path(search, root_fd, directory, unstripped_copy);
	}
}

/* The client library brings in curl and a TLS stack, which a run without --debuginfod should
 * not pay for in start-up time and memory. So it is loaded on first use. */
static struct {
	void *(*begin)(void);
	int (*find)(void *session, const char *build_id, int binary_length, char **path);
	void (*end)(void *session);
} debuginfod;

static void load_debuginfod(void)
{
	const char *urls = g_getenv("DEBUGINFOD_URLS");
	if (!urls || !*urls) {
		log_notice("--debuginfod has no server to ask: set DEBUGINFOD_URLS "
			   "(sudo drops it unless given --preserve-env=DEBUGINFOD_URLS)");
		return;
	}

	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	if (!library) {
		log_notice("--debuginfod cannot load libdebuginfod.so.1: install libdebuginfod1");
		return;
	}
	debuginfod.begin = dlsym(library, "debuginfod_begin");
	debuginfod.find = dlsym(library, "debuginfod_find_debuginfo");
	debuginfod.end = dlsym(library, "debuginfod_end");
}

/* Waits for the download, unless the file is cached. Returns a descriptor or a negative errno. */
static int download(const char *build_id)
{
	static pthread_once_t loaded = PTHREAD_ONCE_INIT;
	pthread_once(&loaded, load_debuginfod);

	void *session = debuginfod.begin ? debuginfod.begin() : NULL;
	if (!session)
		return -ENOSYS;

	int fd = debuginfod.find(session, build_id, 0, NULL);
	debuginfod.end(session);
	return fd;
}

static struct elf_file *run_search(struct file_search *search, bool may_download)
{
	const struct debug_search *places = search->module->search;

	try_debug_directory(search, search->module->root_fd, SYSTEM_DEBUG_DIR);
	try_beside_module(search);

	AUTO(close) int own_root_fd = open("/", O_PATH | O_CLOEXEC);
	try_debug_directory(search, own_root_fd, SYSTEM_DEBUG_DIR);
	for (char **given = places ? places->directories : NULL; given && *given; given++) {
		g_autofree char *directory = g_canonicalize_filename(*given, NULL);
		try_debug_directory(search, own_root_fd, directory);
	}

	if (!search->found && may_download && places && places->debuginfod && search->build_id) {
		AUTO(close) int fd = download(search->build_id);
		try_fd(search, fd);
	}
	return search->found;
}

struct split_offer {
	const struct module_file *module;
	bool (*take)(void *context, struct elf_file *candidate);
	void *context;
	bool is_taken;
};

static void offer_path(struct split_offer *offer, int root_fd, const char *directory,
		       const char *name)
{
	AUTO(close) int fd = offer->is_taken ? -1 : open_below(root_fd, directory, name);
	struct elf_file *candidate = fd < 0 ? NULL : open_for(offer->module, fd);

	if (candidate)
		offer->is_taken = offer->take(offer->context, candidate);
}

static void offer_directory(struct split_offer *offer, int root_fd, const char *directory,
			    const char *path)
{
	g_autofree char *name = g_path_get_basename(path);

	offer_path(offer, root_fd, directory, path);
	if (strcmp(name, path) != 0)
		offer_path(offer, root_fd, directory, name);
}

/* `path` is in the target's root, and `name` is how the module spells it. */
static void offer_everywhere(struct split_offer *offer, const char *path, const char *name)
{
	const struct module_file *module = offer->module;
	g_autofree char *beside = g_path_get_dirname(module->path);
	AUTO(close) int own_root_fd = open("/", O_PATH | O_CLOEXEC);

	offer_path(offer, module->root_fd, "/", path);
	offer_directory(offer, module->root_fd, beside, name);
	offer_directory(offer, module->root_fd, SYSTEM_DEBUG_DIR, name);
	offer_directory(offer, own_root_fd, SYSTEM_DEBUG_DIR, name);
	for (char **given = module->search ? module->search->directories : NULL; given && *given;
	     given++) {
		g_autofree char *directory = g_canonicalize_filename(*given, NULL);
		offer_directory(offer, own_root_fd, directory, name);
	}
}

void debug_file_offer_split(const struct module_file *file, const char *directory, const char *name,
			    bool (*take)(void *context, struct elf_file *candidate), void *context)
{
	struct split_offer offer = { file, take, .context = context };
	g_autofree char *package = g_strconcat(file->path, ".dwp", NULL);
	g_autofree char *built =
		g_build_filename(g_path_is_absolute(name) ? "/" : directory, name, NULL);

	offer_everywhere(&offer, package, package);
	offer_everywhere(&offer, built, name);
}

/* Both kinds of link are a path, a zero, and what identifies the file. */
static char *read_link(const struct elf_file *elf, const char *section_name, struct bytes *rest)
{
	struct bytes link = elf_file_named_bytes(elf, section_name);
	if (!link.data)
		return NULL;

	char *path = g_strndup((const char *)link.data, MIN(link.size, PATH_MAX));
	*rest = bytes_from(link, strlen(path) + 1);
	return path;
}

static struct elf_file *find_separate(const struct module_file *file, const struct elf_file *elf,
				      bool may_download)
{
	struct file_search search = { .module = file, .build_id = elf_file_build_id(elf) };
	struct bytes rest = { 0 };
	g_autofree char *link = read_link(elf, ".gnu_debuglink", &rest);

	if (bytes_copy(rest, rest.size - sizeof(search.crc), &search.crc, sizeof(search.crc)))
		search.link = link;
	return run_search(&search, may_download);
}

struct elf_file *debug_file_open(const struct module_file *file, const struct elf_file *elf)
{
	return find_separate(file, elf, false);
}

struct elf_file *debug_file_fetch(const struct module_file *file, const struct elf_file *elf)
{
	return find_separate(file, elf, true);
}

struct elf_file *debug_file_fetch_alt(const struct module_file *file, const struct elf_file *dwarf)
{
	struct bytes id = { 0 };
	g_autofree char *link = read_link(dwarf, ".gnu_debugaltlink", &id);
	g_autofree char *build_id = elf_build_id_text(id);
	struct file_search search = { .module = file, .build_id = build_id, .link = link };

	return build_id ? run_search(&search, true) : NULL;
}

static int unpack_xz(struct bytes packed, int fd, struct claim *claim)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret state = lzma_stream_decoder(&stream, MAX_EMBEDDED_BYTES, 0);
	int rc = 0;

	stream.next_in = packed.data;
	stream.avail_in = packed.size;
	while (state == LZMA_OK && rc == 0) {
		uint8_t chunk[16384];
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		state = lzma_code(&stream, LZMA_FINISH);

		/* The decoder's dictionary holds a second copy. */
		ssize_t size = stream.next_out - chunk;
		if (stream.total_out > MAX_EMBEDDED_BYTES)
			rc = -EFBIG;
		else if (!claim_grow(claim, 2 * size) || write(fd, chunk, size) != size)
			rc = -ENOMEM;
	}
	lzma_end(&stream);
	claim_shrink(claim, claim->bytes / 2);
	return rc ?: state == LZMA_STREAM_END ? 0 : -EINVAL;
}

struct elf_file *debug_file_unpack(const struct elf_file *elf, const struct claim *terms,
				   struct error *err)
{
	struct bytes packed = elf_file_named_bytes(elf, ".gnu_debugdata");
	err->code = 0;
	if (!packed.data)
		return NULL;

	struct claim claim = claim_like(terms);
	AUTO(close) int fd = memfd_create("minidebuginfo", MFD_CLOEXEC);
	int rc = unpack_xz(packed, fd, &claim);
	struct elf_file *embedded = rc == 0 ? open_for(&elf->module, fd) : NULL;
	if (embedded) {
		embedded->claim = claim;
		return embedded;
	}

	if (rc == -ENOMEM)
		error_set(err, rc, "its MiniDebugInfo does not fit in memory; " RAISE_MEMORY_CAP);
	else if (rc == -EFBIG)
		error_set(err, rc, "its MiniDebugInfo inflates to over %s; install its debug file",
			  units_size(MAX_EMBEDDED_BYTES).text);
	else
		error_set(err, -EINVAL, "its MiniDebugInfo is damaged; install its debug file");
	claim_release(&claim);
	return NULL;
}

struct elf_file *debug_file_open_embedded(const struct elf_file *elf)
{
	struct claim terms = { .quota = module_file_quota(&elf->module) };
	struct error err;
	struct elf_file *embedded = debug_file_unpack(elf, &terms, &err);

	if (err.code)
		log_notice("functions of %s cannot be found: %s", elf->module.path, err.text);
	return embedded;
}
