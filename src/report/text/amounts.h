/* report/text/amounts.h: a process's figures in words. An estimate starts with "~", a change has
 * its sign, and what was not measured is "-", as is any figure of calls that were not collected. */
#pragma once
#include "base/units.h"
#include "report/options.h"

struct units_text amount_format(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

struct units_text amount_bytes(const struct process_snapshot *process, int64_t bytes);
struct units_text amount_count(const struct process_snapshot *process, int64_t count);
/* Mappings are never sampled, so this may be a change but is no estimate. */
struct units_text amount_mapped(const struct process_snapshot *process, int64_t bytes);
struct units_text amount_of_metric(const struct process_snapshot *process, enum metric metric,
				   int64_t value);

struct units_text amount_plain_bytes(int64_t bytes); /* never an estimate or a change */
struct units_text amount_plain_count(int64_t count);
struct units_text amount_change(int64_t bytes);	       /* "+3.2 MiB" */
struct units_text amount_rate(int64_t bytes_per_hour); /* "+61 MiB/h" */

struct units_text amount_wait(uint64_t ns); /* rounded up, as -d takes it: "40s", "3m" */

/* "100 in, 90 out a second"; empty unless both are measured, and blocks go. */
struct flow_text {
	char text[96];
} amount_flow(const struct process_snapshot *process, const struct stack_stats *stack);

/* "0%" and "100%" only when exactly so: the last 0.1% of blocks not freed may be the leak. */
struct units_text amount_share(int64_t part, int64_t whole);

struct units_text amount_trend(struct trend trend); /* styled: the rate or the verdict */

const char *plural(int64_t count); /* "s" or "" */
