#include "capture/calibrate_x86_64.h"

#define FUNCTION(name, body)                                                                       \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name         \
		":\n" body "\nret\n.size " #name ", . - " #name "\n.popsection")

FUNCTION(emulated_function, "push %rbx\npop %rbx");
FUNCTION(shared_function, "push %rbx\npop %rbx");
FUNCTION(stepped_function, "test %rdi, %rdi");
