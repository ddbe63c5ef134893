#include "core/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/page.h"
#include "machine/abi.h"

/* Far above the default of vm.max_map_count, and above what its usual settings allow. */
#define MOST_SEGMENTS (4 << 20)
#define MOST_NOTE_BYTES (512 << 20)

#define DUMP_AGAIN "dump the process again"

/* What people pass in place of a core. */
static const struct foreign_file {
	const char *magic;
	const char *explanation;
} foreign_files[] = {
	{ "\x28\xb5\x2f\xfd",
	  "is compressed; unpack it with `zstd -d`, or with `coredumpctl dump -o FILE`" },
	{ "\x04\x22\x4d\x18",
	  "is compressed; unpack it with `lz4 -d`, or with `coredumpctl dump -o FILE`" },
	{ "\xfd\x37zXZ",
	  "is compressed; unpack it with `xz -d`, or with `coredumpctl dump -o FILE`" },
	{ "\x1f\x8b", "is compressed; unpack it with `gunzip`" },
	{ "ProblemType:", "is a crash report; take its CoreDump out with `apport-unpack`" },
	{ "SQLite format 3",
	  "is not a core file; if it is a capture, read it with `heapwatch report`" },
};

static size_t read_at(int fd, uint64_t offset, void *bytes, size_t count)
{
	size_t done = 0;

	while (done < count && offset <= INT64_MAX - count) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)bytes + done, count - done, (off_t)(offset + done)));
		if (got <= 0)
			break;
		done += got;
	}
	return done;
}

static int cut_too_short(const char *path, struct error *err)
{
	return error_set(err, -EBADMSG,
			 "%s is cut short before any of its memory; raise `ulimit -c` or free some "
			 "disk space, and " DUMP_AGAIN,
			 path);
}

static int damaged(const char *path, const char *fault, struct error *err)
{
	return error_set(err, -EBADMSG, "%s is damaged (%s); copy it again, or " DUMP_AGAIN, path,
			 fault);
}

static int open_regular(const char *path, struct stat *status, struct error *err)
{
	/* Opening a pipe would wait for its writer, and opening a device may have effects. */
	if (stat(path, status) < 0)
		return error_errno(err, -errno, "cannot read %s", path);
	if (S_ISDIR(status->st_mode))
		return error_set(err, -EISDIR,
				 "%s is a folder; give a core file, and the folder of its program "
				 "with --root",
				 path);
	if (!S_ISREG(status->st_mode))
		return error_set(err, -EINVAL,
				 "%s is not a regular file; save the core to one first, as a pipe "
				 "cannot be read out of order",
				 path);

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? error_errno(err, -errno, "cannot read %s", path) : fd;
}

static int read_header(int fd, const char *path, struct error *err, Elf64_Ehdr *header)
{
	size_t size = read_at(fd, 0, header, sizeof(*header));

	for (size_t i = 0; i < G_N_ELEMENTS(foreign_files); i++) {
		const struct foreign_file *foreign = &foreign_files[i];
		if (memcmp(header, foreign->magic, strlen(foreign->magic)) == 0)
			return error_set(err, -EINVAL, "%s %s", path, foreign->explanation);
	}
	if (memcmp(header->e_ident, ELFMAG, MIN(size, SELFMAG)) != 0)
		return error_set(err, -EINVAL,
				 "%s is not a core file; make one with `gcore PID`, "
				 "or look at a running process with -p PID",
				 path);
	if (size < sizeof(*header))
		return cut_too_short(path, err);
	if (header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type != ET_CORE)
		return error_set(err, -EINVAL,
				 "%s is a program or a library, and not a core file; "
				 "give only the core, or look at a running process with -p PID",
				 path);
	if (header->e_ident[EI_CLASS] == ELFCLASS32)
		return error_set(err, -ENOTSUP,
				 "%s is the core of a 32-bit process, and heapwatch "
				 "reads only 64-bit ones; try gdb",
				 path);
	if (header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_machine != ELF_MACHINE)
		return error_set(err, -ENOTSUP,
				 "%s is from another kind of machine than " MACHINE_NAME
				 "; inspect it on a machine of its own kind",
				 path);
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phentsize != sizeof(Elf64_Phdr))
		return damaged(path, "its header is impossible", err);
	return 0;
}

/* A count too large for the header is in a section at the file's end. If that is cut off, the
 * program headers reach up to the notes, or in gcore's files up to the first segment. */
static uint64_t count_segments(int fd, const Elf64_Ehdr *header)
{
	Elf64_Shdr section;
	Elf64_Phdr first[2] = { 0 };

	if (header->e_phnum != PN_XNUM)
		return header->e_phnum;
	if (header->e_shoff &&
	    read_at(fd, header->e_shoff, &section, sizeof(section)) == sizeof(section))
		return section.sh_info;
	if (read_at(fd, header->e_phoff, first, sizeof(first)) < sizeof(first))
		return PN_XNUM;
	return (MIN(first[0].p_offset, first[1].p_offset) - header->e_phoff) / sizeof(Elf64_Phdr);
}

static uint64_t bytes_in_file(const Elf64_Phdr *segment, uint64_t file_bytes)
{
	return MIN(segment->p_filesz, file_bytes - MIN(segment->p_offset, file_bytes));
}

static bool add_notes(struct core_segments *segments, const Elf64_Phdr *segment, uint64_t bytes)
{
	GByteArray *notes = segments->notes;
	guint had = notes->len;

	if (segment->p_filesz > MOST_NOTE_BYTES - had)
		return false;
	if (bytes) {
		g_byte_array_set_size(notes, had + bytes);
		g_byte_array_set_size(notes, had + read_at(segments->fd, segment->p_offset,
							   notes->data + had, bytes));
	}
	segments->cut_bytes += segment->p_filesz - bytes;
	return true;
}

static bool add_memory(struct core_segments *segments, const Elf64_Phdr *segment, uint64_t bytes)
{
	struct core_segment added = { .start = segment->p_vaddr,
				      .end = segment->p_vaddr + segment->p_memsz,
				      .offset = segment->p_offset,
				      .dumped_bytes = segment->p_filesz,
				      .present_bytes = bytes - bytes % page_bytes(),
				      .flags = segment->p_flags };

	/* [vsyscall] is among the kernel's addresses. */
	if ((int64_t)added.start < 0 || !segment->p_memsz)
		return true;
	if ((added.start | added.end) % page_bytes() || added.end < added.start ||
	    added.end > CORE_ADDRESS_LIMIT || segment->p_filesz > segment->p_memsz)
		return false;
	segments->cut_bytes += added.dumped_bytes - added.present_bytes;
	segments->is_gcore |= segment->p_align < page_bytes();
	g_array_append_val(segments->list, added);
	return true;
}

static bool overlap(GArray *list)
{
	uint64_t end = 0;

	g_array_sort(list, spans_compare);
	FOR_EACH(const struct core_segment, segment, list) {
		if (segment->start < end)
			return true;
		end = segment->end;
	}
	return false;
}

static int read_segments(struct core_segments *segments, const Elf64_Ehdr *header,
			 uint64_t file_bytes, const char *path, struct error *err)
{
	uint64_t count = count_segments(segments->fd, header);
	if (!count || count > MOST_SEGMENTS)
		return damaged(path, "its count of segments is impossible", err);

	size_t table_bytes = count * sizeof(Elf64_Phdr);
	g_autofree Elf64_Phdr *table = table_bytes <= file_bytes ? g_malloc(table_bytes) : NULL;
	if (!table || read_at(segments->fd, header->e_phoff, table, table_bytes) < table_bytes)
		return cut_too_short(path, err);

	/* Segments that shared their bytes would make a small file take for ever to read. */
	uint64_t unclaimed_bytes = file_bytes;
	for (const Elf64_Phdr *segment = table; segment < table + count; segment++) {
		uint64_t bytes = bytes_in_file(segment, file_bytes);
		if (segment->p_type != PT_NOTE && segment->p_type != PT_LOAD)
			continue;
		if (bytes > unclaimed_bytes ||
		    !(segment->p_type == PT_NOTE ? add_notes : add_memory)(segments, segment,
									   bytes))
			return damaged(path, "a segment is impossible", err);
		unclaimed_bytes -= bytes;
	}
	if (overlap(segments->list))
		return damaged(path, "its segments overlap", err);
	if (!segments->list->len)
		return error_set(err, -EINVAL, "%s has no memory of a process; " DUMP_AGAIN, path);
	return 0;
}

int core_segments_open(const char *path, struct error *err, struct core_segments **out)
{
	struct stat status;
	int fd = open_regular(path, &status, err);
	if (fd < 0)
		return fd;

	int64_t modified_s = CLAMP(status.st_mtim.tv_sec, 0, UINT32_MAX);
	AUTO(core_segments_close)
	struct core_segments *segments =
		NEW(struct core_segments, .fd = fd,
		    .modified_ns = modified_s * (int64_t)NS_PER_S + status.st_mtim.tv_nsec,
		    .list = ARRAY_OF(struct core_segment), .notes = g_byte_array_new());
	Elf64_Ehdr header = { 0 };
	int rc = read_header(fd, path, err, &header);
	if (rc == 0)
		rc = read_segments(segments, &header, status.st_size, path, err);
	if (rc == 0)
		*out = MOVE(segments);
	return rc;
}

void core_segments_close(struct core_segments *segments)
{
	if (!segments)
		return;
	close(segments->fd);
	g_array_unref(segments->list);
	g_byte_array_unref(segments->notes);
	g_free(segments);
}

size_t core_segments_read(const struct core_segments *segments, uint64_t address, void *bytes,
			  size_t count)
{
	const struct core_segment *segment = spans_find(segments->list, address);
	uint64_t within = segment ? address - segment->start : 0;

	if (!segment || within >= segment->present_bytes)
		return 0;
	return read_at(segments->fd, segment->offset + within, bytes,
		       MIN(count, segment->present_bytes - within));
}
