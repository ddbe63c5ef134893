/* report/text/python_roles.h: tells a Python application's frames from those of its libraries and
 * its interpreter, by their files and by what they call. */
#pragma once
#include "report/text/frame_role.h"
#include "snapshot/contents.h"

/* One for each location, or NULL if there is no Python frame. `strings` keeps the libraries. */
struct frame_role *python_roles_new(const struct process_snapshot *process, GStringChunk *strings);

/* Whether a function makes part of a value for the line that calls it, as __init__ does. */
bool python_builds_for_caller(const char *function);
