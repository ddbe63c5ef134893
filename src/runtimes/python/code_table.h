/* runtimes/python/code_table.h: the code objects that BPF has sent from one process. */
#pragma once
#include "base/quota.h"
#include "heapwatch/python.h"
#include "snapshot/contents.h"

struct python_codes *python_codes_new(int minor, struct quota *quota); /* `quota` may be NULL */
void python_codes_free(struct python_codes *codes);		       /* accepts NULL */
DEFINE_AUTO(struct python_codes, python_codes_free)

/* True if it has begun to forget codes for want of room, so that BPF must send them again. Those of
 * stacks that are already on their way last until the next time. */
bool python_codes_add(struct python_codes *codes, const struct hw_python_text_record *piece);

/* Whatever is not known is NULL or 0. The names are valid until the next addition. */
struct symbol python_codes_name(const struct python_codes *codes,
				const struct hw_python_entry *entry);
