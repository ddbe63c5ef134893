/* engine/control/control.h: the thread that attaches, follows the targets' lives, and detaches. */
#pragma once
#include "engine/control/target.h"

struct control *control_start(struct control_parts parts);
void control_stop(struct control *control); /* detaches, ends the thread, and frees it */
