/* memory/kernel_view.h: reads the kernel's records of a process, for what no file in /proc shows.
 *
 * It takes no lock and changes nothing. Whatever is missing, a field in this kernel or memory at
 * an address, reads as 0, and so does all that is reached through 0. A view belongs to one
 * thread. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "memory/kernel_fields.h"

struct kernel_view;

/* Looks the fields up, once for all views. Otherwise the first view does. */
void kernel_view_prepare(void);

struct kernel_view *kernel_view_open(void); /* NULL if BPF refuses */
void kernel_view_close(struct kernel_view *view);
DEFINE_AUTO(struct kernel_view, kernel_view_close)

bool kernel_has(enum kernel_field field);
uint64_t kernel_size(enum kernel_field field);
uint64_t kernel_at(uint64_t object, enum kernel_field field);	   /* the field's address */
uint64_t kernel_around(uint64_t address, enum kernel_field field); /* the reverse */

void kernel_read(struct kernel_view *view, uint64_t address, void *bytes, size_t size_bytes);
uint64_t kernel_word(struct kernel_view *view, uint64_t address);
uint64_t kernel_get(struct kernel_view *view, uint64_t object, enum kernel_field field);
uint32_t kernel_get32(struct kernel_view *view, uint64_t object, enum kernel_field field);

/* The sum of a per-CPU variable, which is a signed number of 4 or 8 bytes. */
int64_t kernel_sum(struct kernel_view *view, uint64_t variable, size_t size_bytes);

/* The addresses, as uint64_t, of the objects on a list of any kind whose nodes begin with the next
 * one's address. `head` is where the first one's address is, and `link` is an object's node. */
GArray *kernel_list(struct kernel_view *view, uint64_t head, enum kernel_field link);

uint64_t kernel_task(struct kernel_view *view, uint32_t tid);
uint64_t kernel_file(struct kernel_view *view, uint64_t task, uint32_t fd);
