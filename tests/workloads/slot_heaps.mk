# heap_ledger with tcmalloc linked in, and the other versions of tcmalloc and mimalloc.
WORKLOADS += $(WORKLOAD_DIR)/heap_ledger-static-tcmalloc

$(WORKLOAD_DIR)/heap_ledger-static-tcmalloc: tests/workloads/heap_ledger.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -no-pie -s)
$(WORKLOAD_DIR)/heap_ledger-static-tcmalloc: LDLIBS = -l:libtcmalloc_minimal.a -lstdc++ -lm

VERSIONS += $(patsubst %,$(BUILD)/versions/%/conda-meta/history, \
	$(addprefix gperftools@,2.7 2.9.1 2.17.2 2.18.1))
