/* service/metrics.h: Prometheus's text format. Only processes that are profiled or looked at have
 * series of their own, and no stack has any, so max_processes bounds their number. */
#pragma once
#include "service/overview.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_write(FILE *out, const struct overview *overview, struct snapshot_cache *cache);
