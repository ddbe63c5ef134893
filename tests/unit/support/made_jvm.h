/* The memory of a small JVM: Svc.serve, compiled, with Svc.upload inlined at its line 20. */
#pragma once
#include "runtimes/hotspot/layout.h"
#include "symbols/file_view.h"

#define MADE_JVM_BYTES 8192
#define MADE_JVM_PC 0x1c0f /* at line 11 of upload */
#define MADE_JVM_FRAME_BYTES 48
#define MADE_JVM_UPLOAD 0x400 /* the method */
#define MADE_JVM_UPLOAD_CODE 0x780

/* Addresses are offsets in `memory`, which is borrowed. */
struct hotspot_layout made_jvm_layout(struct bytes *memory);
void made_jvm_write(uint8_t memory[MADE_JVM_BYTES]);

/* As if that code was freed, and upload by itself was compiled to the same address. */
void made_jvm_compile_again(uint8_t memory[MADE_JVM_BYTES]);
