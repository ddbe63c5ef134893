/* base/units.h: sizes, times and shares as people type and read them. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* "4096", "512k", "512KiB", "1.5 GB": all powers of 1024, in either case. */
int units_parse_size(const char *text, struct error *err, uint64_t *bytes);
/* "30" (seconds), "500ms", "30s", "5m", "2h", "7d". */
int units_parse_time(const char *text, struct error *err, uint64_t *ns);
/* A percentage above 0: "10" and "10%" are both 0.1. Or "none", which is 0. */
int units_parse_budget(const char *text, struct error *err, double *share);

/* Returned by value, so that units_size(n).text can be an argument of printf. */
struct units_text {
	char text[32];
};

struct units_text units_size(int64_t bytes);   /* "512 B", "43.8 MiB", "-1.2 GiB" */
struct units_text units_percent(double share); /* "<0.1%", "0.4%", "31%" */
struct units_text units_count(int64_t count);  /* "40,000" */
struct units_text units_time(uint64_t ns);     /* "250ms", "71s", "5m10s", "3h20m", "2d4h" */
