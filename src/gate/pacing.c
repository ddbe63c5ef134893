#include "gate/pacing.h"

#include "gate/change.h"
#include "memory/mem_file.h"

bool gates_read_pace(const struct gates *gates, struct hw_pace *out)
{
	struct gate_settings settings;

	if (!gates->tables ||
	    !memory_read(gates->memory, gates->tables, &settings, sizeof(settings)) ||
	    settings.session != gates->settings.session)
		return false;
	*out = settings.pace;
	return true;
}

static void recall_group(const struct gates *gates, size_t group, uint32_t shift)
{
	struct gate_counter counters[GATE_GROUP_COUNTERS];
	uint64_t start =
		gates->tables + offsetof(struct gate_tables, counters) + group * sizeof(counters);

	if (!memory_read(gates->memory, start, counters, sizeof(counters)))
		return;
	for (size_t i = 0; i < GATE_GROUP_COUNTERS; i++) {
		uint64_t owner = counters[i].owner;
		uint64_t top_byte = start + i * sizeof(*counters) + GATE_OWNER_FLAGS_SHIFT / 8;
		if (counters[i].shift <= shift)
			continue;
		/* An owner with any flag is off the fast path already. */
		if (group >= GATE_FIRST_OBJECT_GROUP)
			memory_write(gates->memory,
				     top_byte + offsetof(struct gate_counter, bytes_left),
				     &(uint8_t){ GATE_LEFT_IS_RECALLED }, 1);
		else if (owner && !(owner >> GATE_OWNER_FLAGS_SHIFT))
			memory_write(gates->memory, top_byte + offsetof(struct gate_counter, owner),
				     &(uint8_t){ GATE_OWNER_IS_RECALLED >> GATE_OWNER_FLAGS_SHIFT },
				     1);
	}
}

/* A quiet thread would take minutes to count down a gap that it drew at a coarse interval. */
static void recall_counters(const struct gates *gates, uint32_t shift)
{
	uint8_t used[GATE_COUNTER_GROUPS];

	if (!memory_read(gates->memory, gates->tables + offsetof(struct gate_tables, used_groups),
			 used, sizeof(used)))
		return;
	for (size_t group = 0; group < GATE_COUNTER_GROUPS; group++) {
		if (used[group])
			recall_group(gates, group, shift);
	}
}

void gates_set_pace(const struct gates *gates, struct hw_pace was, struct hw_pace next)
{
	if (memory_write(gates->memory, gates->tables + offsetof(struct gate_settings, pace), &next,
			 sizeof(next)) &&
	    next.shift < was.shift)
		recall_counters(gates, next.shift);
}

/* Half full, a table has next to no window that is full. */
uint64_t gates_sample_room(const struct gates *gates)
{
	return (gates->is_short_of_memory ? GATE_SMALL_SPILL : GATE_LARGE_SPILL) / 2;
}
