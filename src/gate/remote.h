/* gate/remote.h: OLD CALLERS of ptrace/remote_calls.h. */
#pragma once
#include "memory/maps.h"
#include "ptrace/remote_calls.h"

#define remote remote_caller
#define auto_remote_free auto_remote_caller_free
#define remote_new(process, hold, memory, caves, points, err, out)                                 \
	((void)(points), remote_caller_new(process, hold, memory, caves, err, out))

struct room {
	GArray *maps;
};

#define room_read(process, room) ((room)->maps = maps_read(process))
#define room_for_script(room, process, memory) caves_find(process, memory, (room)->maps)
#define room_clear(room) g_array_unref((room)->maps)
