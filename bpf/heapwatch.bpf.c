/* heapwatch.bpf.c: all of the kernel's side, as one object, because the parts share their maps. */
#include "faults.h"
#include "lifecycle.h"
#include "mappings.h"
#include "probes.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
