/* gate/room.h: free addresses for a gate, among a process's struct map_entry. */
#pragma once
#include <glib.h>
#include <stdint.h>

/* As uint64_t, the nearest to `near` first. None is where the stack or the heap would grow. */
GArray *room_for_gate(const GArray *maps, uint64_t near);
void room_take(GArray *maps, uint64_t address); /* adds a gate's mapping */
