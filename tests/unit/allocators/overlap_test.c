/* A jump may land inside an instruction. Changing a byte for one of the two wrecks the other. */
#include <criterion/criterion.h>
#include <elf.h>

#include "allocators/planning.h"

static bool touches(const struct redirect_step *step, uint64_t file_offset)
{
	return file_offset - step->file_offset < step->length;
}

enum change {
	PROBE,
	SITE,
	ISLAND,
	CHANGES
};

/* Whether the plan makes that change to malloc's byte at `offset`. A function that malloc never
 * leads to begins `other` bytes after it. */
static bool gets_beside(int other, enum change change, const char *code, unsigned offset)
{
	g_autoptr(GByteArray) image = tiny_library(
		FUNCTIONS({ "other", "c3" }, { "malloc", code }, { "free", "53 5b c3" }));
	uint64_t start = image->len - (MAX_FUNCTIONS - 1) * FUNCTION_BYTES, shared = start + offset;
	const Elf64_Shdr *sections = (void *)(image->data + ((Elf64_Ehdr *)image->data)->e_shoff);
	((Elf64_Sym *)(image->data + sections[1].sh_offset))->st_value = start + other;
	/* No padding comes before malloc. This mov takes in its first four bytes. */
	memset(image->data + start - FUNCTION_BYTES, 0xc3, FUNCTION_BYTES);
	if (other == -1)
		image->data[start - 1] = 0xb8;

	AUTO(plan_free) struct plan *plan = NULL;
	struct error err;
	bool changed[CHANGES] = { 0 };

	cr_assert_eq(plan_image(image, NULL, &err, &plan), 0, "%s", err.text);
	for (size_t i = 0; i < plan->probe_count; i++)
		changed[PROBE] |= plan->probes[i].file_offset == shared;
	for (size_t i = 0; i < plan->redirect_count; i++) {
		changed[SITE] |= touches(redirect_site(&plan->redirects[i]), shared);
		for (size_t k = 0; k < plan->redirects[i].island_count; k++)
			changed[ISLAND] |= touches(&plan->redirects[i].islands[k], shared);
	}
	return changed[change];
}

static bool gets(enum change change, const char *code, unsigned offset)
{
	return gets_beside(-FUNCTION_BYTES, change, code, offset);
}

/* The two cases of each pair differ only in whether instructions overlap. */

Test(overlap, no_probe_is_inside_an_instruction)
{
	cr_expect(gets(PROBE, "48 85 f6 74 01 c3 89 d0 90 c3 c3", 8));
	cr_expect_not(gets(PROBE, "48 85 f6 74 01 b9 89 d0 90 c3 c3", 8));
}

Test(overlap, no_site_holds_another_instruction)
{
	cr_expect(gets(SITE, "53 e8 c3 00 00 00 5b 74 00 c3", 2));
	cr_expect_not(gets(SITE, "53 e8 c3 00 00 00 5b 74 f9 c3", 2));
}

Test(overlap, a_nop_that_holds_an_instruction_is_no_island)
{
	cr_expect(gets(ISLAND, "48 89 3a 74 00 c3 0f 1f 80 31 c0 c3 90", 9));
	cr_expect_not(gets(ISLAND, "48 89 3a 74 04 c3 0f 1f 80 31 c0 c3 90", 9));
}

Test(overlap, the_first_instructions_of_other_functions_count_too)
{
	const char *pushes = "53 5b 90 90 53 5b c3";
	cr_expect(gets_beside(-2, PROBE, pushes, 0));
	cr_expect_not(gets_beside(-1, PROBE, pushes, 0));

	const char *calls = "53 e8 c3 00 00 00 5b c3";
	cr_expect(gets_beside(-2, SITE, calls, 2));
	cr_expect_not(gets_beside(2, SITE, calls, 2));

	const char *padded = "48 89 3a 74 00 c3 0f 1f 80 31 c0 c3 90";
	cr_expect(gets_beside(-2, ISLAND, padded, 9));
	cr_expect_not(gets_beside(9, ISLAND, padded, 9));
}
