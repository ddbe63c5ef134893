#include "allocators/planning.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "heapwatch/heaps.h"

static const struct debug_search no_search;

static int plan_fd(int fd, const char *path, const char *prefix, struct error *err,
		   struct plan **out)
{
	AUTO(close) int root = open("/", O_PATH);
	struct module_file file = { fd, root, path, &no_search };
	return plan_new(&file, prefix, err, out);
}

int plan_path(const char *path, const char *prefix, struct error *err, struct plan **out)
{
	g_autofree char *absolute = g_canonicalize_filename(path, NULL);
	AUTO(close) int fd = open(absolute, O_RDONLY);
	if (fd < 0)
		g_error("cannot open %s", path);
	return plan_fd(fd, absolute, prefix, err, out);
}

struct plan *must_plan_path(const char *path)
{
	struct error err = { 0 };
	struct plan *plan = NULL;
	if (plan_path(path, NULL, &err, &plan) < 0)
		g_error("%s", err.text);
	return plan;
}

const char *explain_path(const char *path)
{
	AUTO(close) int fd = open(path, O_RDONLY);
	AUTO(close) int root = open("/", O_PATH);
	if (fd < 0)
		g_error("cannot open %s", path);
	return plan_explain_absence(&(struct module_file){ fd, root, path, &no_search });
}

int plan_image(const GByteArray *image, const char *prefix, struct error *err, struct plan **out)
{
	AUTO(close) int fd = memfd_create("tiny", 0);
	if (write(fd, image->data, image->len) != (ssize_t)image->len)
		g_error("cannot write a tiny library");
	return plan_fd(fd, "/tiny.so", prefix, err, out);
}

struct tiny {
	Elf64_Ehdr header;
	Elf64_Phdr load;
	Elf64_Shdr sections[3];
	Elf64_Sym symbols[32];
	char names[512];
	uint8_t code[MAX_FUNCTIONS][FUNCTION_BYTES];
};

static void write_headers(struct tiny *tiny)
{
	tiny->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB },
		.e_type = ET_DYN,
		.e_machine = EM_X86_64,
		.e_phoff = offsetof(struct tiny, load),
		.e_phnum = 1,
		.e_shoff = offsetof(struct tiny, sections),
		.e_shnum = G_N_ELEMENTS(tiny->sections),
	};
	tiny->load = (Elf64_Phdr){ .p_type = PT_LOAD, .p_filesz = sizeof(*tiny) };
	tiny->sections[1] = (Elf64_Shdr){
		.sh_type = SHT_SYMTAB,
		.sh_offset = offsetof(struct tiny, symbols),
		.sh_size = sizeof(tiny->symbols),
		.sh_link = 2,
	};
	tiny->sections[2] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct tiny, names),
		.sh_size = sizeof(tiny->names),
	};
}

GByteArray *tiny_library(const struct function *functions)
{
	struct tiny tiny = { 0 };
	size_t symbol_count = 0, name_bytes = 1;

	write_headers(&tiny);
	memset(tiny.code, 0xcc, sizeof(tiny.code));
	for (size_t i = 0; functions[i].names; i++) {
		size_t size = 0;
		for (char *at = (char *)functions[i].hex; at[strspn(at, " ")];)
			tiny.code[i][size++] = strtoul(at, &at, 16);

		g_auto(GStrv) names = g_strsplit(functions[i].names, " ", -1);
		for (char **name = names; *name; name++) {
			bool is_ifunc = **name == '*';
			tiny.symbols[symbol_count++] = (Elf64_Sym){
				.st_name = name_bytes + is_ifunc,
				.st_info = ELF64_ST_INFO(STB_GLOBAL,
							 is_ifunc ? STT_GNU_IFUNC : STT_FUNC),
				.st_shndx = 1,
				.st_value = offsetof(struct tiny, code) + i * FUNCTION_BYTES,
				.st_size = size,
			};
			name_bytes = stpcpy(tiny.names + name_bytes, *name) + 1 - tiny.names;
		}
	}
	return g_byte_array_append(g_byte_array_new(), (uint8_t *)&tiny, sizeof(tiny));
}

static void describe_register(GString *text, const char *role, unsigned number)
{
	static const char *const low[] = { "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi" };

	if (number < G_N_ELEMENTS(low))
		g_string_append_printf(text, " %s=%s", role, low[number]);
	else if (number != HW_NO_REGISTER)
		g_string_append_printf(text, " %s=r%u", role, number);
}

static void describe_probe(GString *text, const struct probe *probe)
{
	static const char *const calls[] = { "alloc", "into",  "resize", "in-place", "free", "new",
					     "order", "query", "string", "exit",     "leave" };
	struct hw_site site = probe->site;

	g_string_append_printf(text, "%s%s%+d %s", text->len ? "; " : "", probe->function,
			       (int)(probe->file_offset - probe->entry_file_offset),
			       calls[site.call]);
	if (site.call < HW_CALL_EXIT || site.form >= HW_RESULT_STORE)
		describe_register(text, "size", site.size);
	describe_register(text, "count", site.count);
	describe_register(text, "pointer", site.pointer);
	if (site.call == HW_CALL_EXIT && site.form < HW_RESULT_STORE && site.size)
		g_string_append_printf(text, "+%u", site.size * 8U);
	if (site.call == HW_CALL_EXIT && site.form)
		g_string_append(text,
				(const char *[]){ "", " load", " store", " either" }[site.form]);
	if (site.leaves)
		g_string_append(text, " leaves");
	if (site.condition != HW_ALWAYS)
		g_string_append_printf(text, " if=%u", (unsigned)site.condition);
	if (site.stack_words)
		g_string_append_printf(text, " words=%u", (unsigned)site.stack_words);
	if (site.stepped)
		g_string_append(text, " stepped");
}

static int by_offset(const void *left, const void *right)
{
	const struct probe *a = left, *b = right;
	return (int)(a->file_offset - b->file_offset);
}

static void describe_entry(GString *text, struct probe probe)
{
	if (hw_site_is_whole(probe.site)) {
		probe.site.pointer = HW_NO_REGISTER;
		probe.site.condition = HW_ALWAYS;
	}
	probe.site.leaves = false;
	if (probe.site.call != HW_CALL_EXIT && probe.site.call != HW_CALL_LEAVE)
		describe_probe(text, &probe);
}

/* All the probes of one function, or with NULL the entries of all. */
static char *describe(const struct function *functions, const char *prefix, const char *only)
{
	g_autoptr(GByteArray) image = tiny_library(functions);
	AUTO(plan_free) struct plan *plan = NULL;
	struct error err;

	if (plan_image(image, prefix, &err, &plan) < 0)
		return g_strdup(err.text);
	if (!plan)
		return g_strdup("none");

	GString *text = g_string_new(NULL);
	if (plan->probe_count)
		qsort(plan->probes, plan->probe_count, sizeof(struct probe), by_offset);
	for (size_t i = 0; i < plan->probe_count; i++) {
		if (!only)
			describe_entry(text, plan->probes[i]);
		else if (g_str_equal(plan->probes[i].function, only))
			describe_probe(text, &plan->probes[i]);
	}
	for (guint i = 0; i < plan->warnings->len; i++)
		g_string_append_printf(text, " | %s", warning_at(plan->warnings, i)->text);
	return g_string_free(text, FALSE);
}

char *describe_plan(const struct function *functions, const char *prefix)
{
	return describe(functions, prefix, NULL);
}

char *describe_first(const struct function *functions)
{
	g_autofree char *name = g_strndup(functions->names, strcspn(functions->names, " "));
	return describe(functions, NULL, name);
}

/* As the kernel decides it: a push takes only the REX for r8 to r15, and a branch any prefix. */
static bool is_emulated(const uint8_t *code)
{
	if (*code == 0x90 || (code[*code == 0x41] & 0xf8) == 0x50)
		return true;

	while ((*code & 0xf0) == 0x40 || (*code & 0xfc) == 0x64 || (*code & 0xfe) == 0xf2)
		code++;
	return (*code & 0xf0) == 0x70 || *code == 0xe8 || *code == 0xe9 || *code == 0xeb ||
	       (*code == 0x0f && (code[1] & 0xf0) == 0x80);
}

static bool is_call(const uint8_t *code)
{
	while ((*code & 0xf0) == 0x40 || (*code & 0xfc) == 0x64 || (*code & 0xfe) == 0xf2)
		code++;
	return *code == 0xe8 || (*code == 0xff && (code[1] & 0x30) == 0x10);
}

const char *probe_fault(const struct plan *plan, size_t index, const uint8_t *image, size_t size)
{
	const struct probe *probe = &plan->probes[index];
	struct hw_site site = probe->site;

	if (probe->file_offset >= size)
		return "is outside the file";
	if (memcmp(probe->entry_bytes, image + probe->entry_file_offset, 1) != 0)
		return "has the wrong entry bytes";
	if (site.stepped == is_emulated(image + probe->file_offset))
		return "is wrong about stepping";
	if (is_call(image + probe->file_offset))
		return "is on a call, which a shadow stack would not survive";
	bool makes_heap = site.call == HW_CALL_HEAP_QUERY && site.heap == HW_HEAP_CALL_NEW;
	if (!makes_heap && site.call < HW_CALL_EXIT && site.size == HW_NO_REGISTER &&
	    site.pointer == HW_NO_REGISTER)
		return "reads nothing";
	for (size_t i = 0; i < index; i++) {
		if (plan->probes[i].file_offset == probe->file_offset)
			return "shares its instruction";
	}
	return NULL;
}
