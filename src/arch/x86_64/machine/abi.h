/* machine/abi.h: how ELF and DWARF describe this machine's files. */
#pragma once
#include <elf.h>

#define MACHINE_NAME "x86-64" /* for messages */
#define ELF_MACHINE EM_X86_64
#define MAX_INSTRUCTION_BYTES 15

/* The first two bind a slot to a symbol. */
#define RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define RELOCATION_GLOBAL_DATA R_X86_64_GLOB_DAT
#define RELOCATION_IFUNC R_X86_64_IRELATIVE   /* to what an indirect function picks */
#define RELOCATION_RELATIVE R_X86_64_RELATIVE /* to an address in the same file */

/* Columns of call frame information. */
#define DWARF_BASE_POINTER 3 /* the other register that a frame may be based on */
#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7
#define DWARF_RETURN_ADDRESS 16
