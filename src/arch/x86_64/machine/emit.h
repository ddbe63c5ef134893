/* machine/emit.h: x86-64 code, written byte by byte for a known address. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct emitter {
	GByteArray *bytes;
	uint64_t base;
	bool out_of_reach; /* some distance did not fit in 32 bits */
};

#define EMIT(out, ...)                                                                             \
	g_byte_array_append((out)->bytes, (const uint8_t[]){ __VA_ARGS__ },                        \
			    sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline uint64_t emit_address(const struct emitter *out)
{
	return out->base + out->bytes->len;
}

static inline void emit_32(struct emitter *out, uint32_t value)
{
	g_byte_array_append(out->bytes, (const uint8_t *)&value, sizeof(value));
}

static inline void emit_64(struct emitter *out, uint64_t value)
{
	g_byte_array_append(out->bytes, (const uint8_t *)&value, sizeof(value));
}

/* At least one byte, that faults if it is run. */
static inline void emit_padding(struct emitter *out, unsigned alignment)
{
	do
		EMIT(out, 0xf4); /* hlt */
	while (out->bytes->len % alignment);
}

/* Sets the four bytes at `place` to the distance from what has been emitted up to `from`. */
static inline void emit_fix(struct emitter *out, guint place, guint from, uint64_t target)
{
	int64_t distance = (int64_t)(target - (out->base + from));
	out->out_of_reach |= distance != (int32_t)distance;
	memcpy(out->bytes->data + place, &distance, sizeof(int32_t));
}

/* The distance that ends an instruction. */
static inline void emit_distance(struct emitter *out, uint64_t target)
{
	emit_32(out, 0);
	emit_fix(out, out->bytes->len - 4, out->bytes->len, target);
}

/* The same, to where emit_arrive will be called with the result. */
static inline guint emit_forward(struct emitter *out)
{
	emit_32(out, 0);
	return out->bytes->len;
}

/* An instruction that is these bytes and then such a distance. */
#define EMIT_TO(out, target, ...) (EMIT(out, __VA_ARGS__), emit_distance(out, target))
#define EMIT_FORWARD(out, ...) (EMIT(out, __VA_ARGS__), emit_forward(out))

static inline void emit_arrive(struct emitter *out, guint forward)
{
	emit_fix(out, forward - 4, forward, emit_address(out));
}
