/* An allocator's machine code, to a plan of probes. */
#include "allocators/planning.h"
#include "support/fuzz.h"

#define RET 0xc3

static void claim_bytes(const struct redirect_step *step, const uint8_t *image, size_t size,
			GHashTable *claimed)
{
	g_assert_cmpuint(step->file_offset + step->length, <=, size);
	g_assert_cmpmem(step->bytes, step->length, image + step->file_offset, step->length);
	for (size_t i = 0; i < step->length; i++)
		g_assert_true(g_hash_table_add(claimed, GSIZE_TO_POINTER(step->file_offset + i)));
}

/* The gate saves and overwrites these bytes, so they must be the file's, and each one's own. */
static void check_redirects(const struct plan *plan, const uint8_t *image, size_t size)
{
	g_autoptr(GHashTable) claimed = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < plan->redirect_count; i++) {
		const struct redirect *redirect = &plan->redirects[i];
		claim_bytes(redirect_site(redirect), image, size, claimed);
		for (size_t k = 0; k < redirect->island_count; k++)
			claim_bytes(&redirect->islands[k], image, size, claimed);
	}
	if (plan->springboard.frame_bytes)
		g_assert_true(plan->springboard.file_offset < size &&
			      image[plan->springboard.file_offset] == RET);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	const struct module_file *file = scratch_module(data, size);
	AUTO(plan_free) struct plan *plan = NULL;
	struct error err;

	int rc = plan_new(file, NULL, &err, &plan);
	if (rc < 0)
		check_refusal(rc, &err);
	if (!plan) {
		plan_explain_absence(file);
		return false;
	}
	for (size_t i = 0; i < plan->probe_count; i++)
		g_assert_cmpstr(probe_fault(plan, i, data, size), ==, NULL);
	if (!plan->redirect_failure)
		check_redirects(plan, data, size);
	return plan->probe_count > 0;
}

static void seed_library(const struct function *functions)
{
	g_autoptr(GByteArray) image = tiny_library(functions);
	seed(image->data, image->len);
}

void fuzz_seeds(void)
{
	seed_library(FUNCTIONS({ "malloc", "48 89 fe 53 48 89 3a 5b c3" },
			       { "free", "48 85 ff 74 05 53 48 89 3a 5b c3" },
			       { "calloc", "48 0f af fe e9 77 ff ff ff" },
			       { "realloc", "55 48 89 e5 e8 37 ff ff ff 5d c3" },
			       { "_Znwm", "48 83 ec 08 ff d2 48 85 c0 74 05 48 83 c4 08 c3 0f 0b" },
			       { "_ZdlPvm", "e9 fb fe ff ff" }));
	seed_file(FUZZ_FIXTURES "allocator.so");
}
