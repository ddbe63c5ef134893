/* service/status.h: the answer to `heapwatch status`, and the same as the index page. */
#pragma once
#include "service/overview.h"

void status_write_text(FILE *out, const struct overview *overview);
void status_write_html(FILE *out, const struct overview *overview);
