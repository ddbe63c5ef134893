/* cli/leak_verdict.h: what a scan for leaks means for the exit status. */
#pragma once
#include "cli/options.h"

/* EXIT_LEAKED if over the limit. Else EXIT_FAILURE if no process was scanned or, with a limit, if
 * any scan failed, was degraded or is no proof (snapshot/leak_proof.h). It says why on stderr. */
int leak_verdict(const struct snapshot *snapshot, const struct options *options);

/* A leak outranks a failure, which outranks a scan that proved nothing. */
static inline int leak_verdict_or(int verdict, int status)
{
	return verdict == EXIT_LEAKED || !status ? verdict : status;
}
