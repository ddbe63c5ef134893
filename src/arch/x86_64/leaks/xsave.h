/* leaks/xsave.h: picks the registers out of what x86's XSAVE or FXSAVE instruction wrote.
 *
 * XSAVE saves registers in groups, called components. It may skip a component that is all zeros,
 * and only clear its bit in a header. The area then keeps values that the thread no longer has. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define XSAVE_COMPONENTS 63

struct xsave_component {
	uint32_t size_bytes;
	uint32_t offset; /* in the standard form */
	bool is_aligned; /* to 64 bytes, in the compacted form */
};

/* XSAVE_COMPONENTS of them. The first two are left empty: every processor has them alike. */
const struct xsave_component *xsave_components_of_cpu(void);

/* Appends the registers that are in use, as uint64_t. The area may be in either form, and be cut
 * short. One that ends before the header is FXSAVE's. */
void xsave_read_registers(const struct xsave_component *components, GBytes *area, GArray *words);
