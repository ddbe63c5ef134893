#include <criterion/criterion.h>
#include <elf.h>

#include "allocators/planning.h"

#define ROUNDS 300

/* Random bytes seldom get far, so most of the code is made of these; "?" is a random byte. */
static const char *const pieces[] = {
	"53",	      "5b",	  "55",	      "5d",	     "c3",	    "90",    "48 89 fe",
	"48 89 f7",   "48 89 d0", "48 8b 3a", "48 89 3a",    "48 85 ff",    "31 c0", "74 ?",
	"75 ?",	      "eb ?",	  "74 00",    "48 83 ec 08", "48 83 c4 08", "ff d2", "ff e2",
	"e8 ? 0 0 0", "f0 ff 02", "?",	      "? ? ?",
};

static char *random_code(GRand *random)
{
	GString *hex = g_string_new("90");
	for (int count = g_rand_int_range(random, 0, 12); count > 0; count--) {
		g_string_append_c(hex, ' ');
		for (const char *c = pieces[g_rand_int(random) % G_N_ELEMENTS(pieces)]; *c; c++) {
			if (*c == '?')
				g_string_append_printf(hex, "%02x", g_rand_int(random) & 0xff);
			else
				g_string_append_c(hex, *c);
		}
	}
	g_string_erase(hex, 0, hex->len > 2 ? 3 : 0);
	return g_string_free(hex, FALSE);
}

static GByteArray *random_library(GRand *random)
{
	static const char *const names[MAX_FUNCTIONS] = {
		"malloc", "_Znwm", "", "free", "_ZdlPvm", "realloc", "calloc", "_Znam",
	};
	g_autoptr(GPtrArray) codes = g_ptr_array_new_with_free_func(g_free);
	struct function functions[MAX_FUNCTIONS + 1] = { 0 };

	for (size_t i = 0; i < MAX_FUNCTIONS; i++) {
		g_ptr_array_add(codes, random_code(random));
		functions[i] = (struct function){ .names = names[i], .hex = codes->pdata[i] };
	}
	return tiny_library(functions);
}

/* Returns how many probes it checked. */
static size_t check(const GByteArray *image, unsigned seed)
{
	AUTO(plan_free) struct plan *plan = NULL;
	struct error err;
	if (plan_image(image, NULL, &err, &plan) < 0 || !plan)
		return 0;

	for (size_t i = 0; i < plan->probe_count; i++) {
		const char *fault = probe_fault(plan, i, image->data, image->len);
		if (fault)
			cr_expect_fail("seed %u: a probe of %s %s", seed, plan->probes[i].function,
				       fault);
	}
	return plan->probe_count;
}

Test(garbage, random_code_gives_a_sound_plan_or_an_error)
{
	size_t checked = 0;
	for (unsigned seed = 0; seed < ROUNDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GByteArray) image = random_library(random);
		checked += check(image, seed);
	}
	cr_expect_gt(checked, ROUNDS);
}

/* The headers, symbols and relocations are at the start, and the table of sections at the end. */
Test(garbage, a_damaged_library_gives_a_sound_plan_or_an_error)
{
	g_autofree char *whole = NULL;
	size_t size = 0, checked = 0;
	cr_assert(g_file_get_contents(SYSTEM_LIBRARIES "libmimalloc.so.2", &whole, &size, NULL));

	for (unsigned seed = 0; seed < ROUNDS / 10; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GByteArray) image = g_byte_array_new_take(g_memdup2(whole, size), size);
		for (int i = 0; i < 40; i++) {
			image->data[g_rand_int_range(random, 64, size / 5)] = g_rand_int(random);
			image->data[size - g_rand_int_range(random, 1, 8192)] = g_rand_int(random);
		}
		checked += check(image, seed);
	}
	cr_expect_gt(checked, 0);
}

Test(garbage, code_that_runs_past_its_segment_gives_a_sound_plan_or_an_error)
{
	g_autoptr(GByteArray) image =
		tiny_library(FUNCTIONS({ "free", "53 48 89 3a 5b c3" },
				       { "malloc", "48 85 f6 74 08 53 48 89 fe 48 89 3a 5b c3" }));
	Elf64_Phdr *load = (void *)(image->data + ((Elf64_Ehdr *)image->data)->e_phoff);
	size_t checked = 0;

	for (unsigned cut = 0; cut <= MAX_FUNCTIONS * FUNCTION_BYTES; cut++) {
		load->p_filesz = image->len - cut;
		checked += check(image, cut);
	}
	cr_expect_gt(checked, 0);
}

/* A probe goes by its place in the file, so it cannot tell such addresses apart. */
Test(garbage, bytes_that_are_loaded_twice_get_one_probe)
{
	g_autoptr(GByteArray) image =
		tiny_library(FUNCTIONS({ "malloc", "48 85 f6 0f 84 00 00 01 00 53 48 89 3a 5b c3" },
				       { "free", "53 48 89 3a 5b c3" }));
	Elf64_Ehdr *header = (void *)image->data;
	const Elf64_Phdr loads[] = {
		{ .p_type = PT_LOAD, .p_filesz = image->len },
		{ .p_type = PT_LOAD, .p_filesz = image->len, .p_vaddr = 0x10000 },
	};

	header->e_phoff = image->len;
	header->e_phnum = G_N_ELEMENTS(loads);
	g_byte_array_append(image, (const uint8_t *)loads, sizeof(loads));
	cr_expect_gt(check(image, 0), 0);
}
