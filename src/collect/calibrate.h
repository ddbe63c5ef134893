/* collect/calibrate.h: tries the probes on a throwaway child before any target gets them. */
#pragma once
#include "collect/links.h"

struct calibration {
	/* What the kernel takes for each, with a program that returns at once. */
	double emulated_ns;
	double stepped_ns;
	/* At every hit it also passes over the probes that other processes have in that place. */
	double bystander_ns;
};

/* Appends the links that it opened to `links`, for the caller to close at leisure. */
int calibrate(const struct heapwatch_bpf *bpf, enum link_kind kind, GPtrArray *links,
	      struct calibration *out);
