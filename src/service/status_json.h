/* service/status_json.h: `heapwatch status -f json`. */
#pragma once
#include "service/overview.h"

void status_write_json(FILE *out, const struct overview *overview);
