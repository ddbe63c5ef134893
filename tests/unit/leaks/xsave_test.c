#include <cpuid.h>
#include <criterion/criterion.h>

#include "leaks/xsave.h"

#define AREA_WORDS 512
#define IN_USE_WORD 64
#define COMPACTED_WORD 65
#define IS_COMPACTED (1ULL << 63)
#define BIT(component) (1ULL << (component))

enum {
	X87,
	SSE,
	AVX,
	OPMASK = 5,
	ZMM_UPPER,
	ZMM_HIGH,
	PKRU = 9,
	PASID,
	TILE_CONFIG = 17
};

/* As Intel's Sapphire Rapids reports them. */
static const struct xsave_component server[XSAVE_COMPONENTS] = {
	[AVX] = { 256, 576, false },	    [OPMASK] = { 64, 1088, false },
	[ZMM_UPPER] = { 512, 1152, false }, [ZMM_HIGH] = { 1024, 1664, false },
	[PKRU] = { 8, 2688, false },	    [PASID] = { 8, 0, false },
	[TILE_CONFIG] = { 64, 2752, true },
};
#define SERVER_COMPACTED                                                                           \
	(IS_COMPACTED | BIT(X87) | BIT(SSE) | BIT(AVX) | BIT(OPMASK) | BIT(ZMM_UPPER) |            \
	 BIT(ZMM_HIGH) | BIT(PKRU) | BIT(PASID) | BIT(TILE_CONFIG))

static GArray *registers_in(const struct xsave_component *components, const void *area,
			    size_t bytes)
{
	g_autoptr(GBytes) copy = g_bytes_new(area, bytes);
	GArray *words = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	xsave_read_registers(components, copy, words);
	return words;
}

/* The parts of the area that are taken for registers, as ranges of offsets. */
static void expect_parts(uint64_t in_use, uint64_t compacted, size_t bytes, const char *expected)
{
	uint64_t area[AREA_WORDS];
	g_autoptr(GString) parts = g_string_new(NULL);

	for (size_t i = 0; i < AREA_WORDS; i++)
		area[i] = 8 * i;
	area[IN_USE_WORD] = in_use;
	area[COMPACTED_WORD] = compacted;

	g_autoptr(GArray) words = registers_in(server, area, bytes);
	const uint64_t *offsets = (const void *)words->data;
	for (guint i = 0; i < words->len; i++) {
		if (i == 0 || offsets[i - 1] + 8 != offsets[i])
			g_string_append_printf(parts, "%s%lu", i ? " " : "", offsets[i]);
		if (i + 1 == words->len || offsets[i] + 8 != offsets[i + 1])
			g_string_append_printf(parts, "-%lu", offsets[i] + 8);
	}
	cr_expect_str_eq(parts->str, expected);
}

Test(xsave, a_component_that_is_not_in_use_is_left_out)
{
	expect_parts(0, 0, 4096, "");
	expect_parts(BIT(X87) | BIT(AVX), 0, 4096, "32-160 576-832");
	expect_parts(BIT(SSE) | BIT(ZMM_HIGH), 0, 4096, "160-416 1664-2688");
}

Test(xsave, an_unused_component_keeps_its_room_in_the_compacted_form)
{
	expect_parts(BIT(SSE) | BIT(OPMASK), SERVER_COMPACTED, 4096, "160-416 832-896");
	expect_parts(BIT(ZMM_HIGH), SERVER_COMPACTED, 4096, "1408-2432");
	expect_parts(BIT(PKRU) | BIT(TILE_CONFIG), SERVER_COMPACTED, 4096, "2432-2440 2496-2560");
	expect_parts(BIT(PKRU), IS_COMPACTED | BIT(AVX) | BIT(PKRU), 4096, "832-840");
}

Test(xsave, an_area_without_a_header_is_all_in_use)
{
	expect_parts(0, 0, 512, "32-416");
	expect_parts(0, 0, 0, "");
}

Test(xsave, nothing_is_read_past_the_end)
{
	expect_parts(BIT(ZMM_HIGH) | BIT(PKRU), 0, 2000, "1664-2000");
}

static size_t count_of(const GArray *words, uint64_t value)
{
	size_t count = 0;

	for (guint i = 0; i < words->len; i++)
		count += g_array_index(words, uint64_t, i) == value;
	return count;
}

Test(xsave, what_this_processor_saves_is_read)
{
	static const uint64_t lanes[4] = { 0x7f0011110000, 0x7f0022220000, 0x7f0033330000,
					   0x7f0044440000 };
	static uint64_t standard[AREA_WORDS] __attribute__((aligned(64)));
	static uint64_t compacted[AREA_WORDS] __attribute__((aligned(64)));
	unsigned features = 0, unused;

	__get_cpuid_count(0xd, 1, &features, &unused, &unused, &unused);
	if (!__builtin_cpu_supports("avx") || !(features & bit_XSAVEC))
		cr_skip_test("the processor has no AVX or no XSAVEC");
	__asm__ volatile("vmovdqu %2, %%ymm9\n xsave %0\n xsavec %1\n vzeroupper"
			 : "+m"(standard), "+m"(compacted)
			 : "m"(lanes), "a"(BIT(SSE) | BIT(AVX) | BIT(PKRU)), "d"(0)
			 : "xmm9");

	for (int form = 0; form < 2; form++) {
		g_autoptr(GArray) words = registers_in(
			xsave_components_of_cpu(), form ? compacted : standard, sizeof(standard));
		for (size_t i = 0; i < G_N_ELEMENTS(lanes); i++)
			cr_expect_gt(count_of(words, lanes[i]), 0, "form %d, lane %zu", form, i);
	}
}
