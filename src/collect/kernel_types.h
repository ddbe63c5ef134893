/* collect/kernel_types.h: the few of the kernel's types that a BPF object reads.
 * For each struct, libbpf searches all of the kernel's 100,000 types, which is a tenth of a start.
 * So it is given only these. */
#pragma once
#include <bpf/btf.h>

/* An empty file in memory. Negative if there can be none, or its size would be limited. */
int kernel_types_new_file(void);

/* Writes, as raw BTF, each type of the running kernel that `wanted` has a name for, and what they
 * contain. Pointers lead to void. */
int kernel_types_write(const struct btf *wanted, int fd);
