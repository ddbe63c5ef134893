/* machine/breakpoint.h: what a uprobe or a debugger writes over the start of an instruction. */
#pragma once

#define BREAKPOINT_BYTE 0xcc /* int3 */
