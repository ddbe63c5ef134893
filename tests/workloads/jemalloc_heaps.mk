# heap_ledger with a jemalloc of its own, as a Rust program has: linked in, prefixed and stripped.
WORKLOADS += $(WORKLOAD_DIR)/heap_ledger-rjem
VERSIONS += $(patsubst %,$(BUILD)/versions/%/conda-meta/history, \
	libjemalloc@5.2.1 libjemalloc@5.3.1 redis-server@6.2.6 valkey-server@9.1.0)

$(WORKLOAD_DIR)/heap_ledger-rjem: tests/workloads/heap_ledger.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -r -nostdlib)
	$(Q)objcopy $(foreach name,$(JEMALLOC_EXPORTS),--redefine-sym $(name)=_rjem_$(name)) $@ $@.o
	$(Q)$(CC) -pthread -s -o $@ $@.o -lm && rm $@.o
$(WORKLOAD_DIR)/heap_ledger-rjem: LDLIBS = $(JEMALLOC_ARCHIVE)
