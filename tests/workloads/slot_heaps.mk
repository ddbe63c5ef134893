# heap_ledger with tcmalloc linked in, and on the other versions of tcmalloc and mimalloc.
WORKLOADS += $(WORKLOAD_DIR)/heap_ledger-static-tcmalloc

$(WORKLOAD_DIR)/heap_ledger-static-tcmalloc: tests/workloads/heap_ledger.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -no-pie -s)
$(WORKLOAD_DIR)/heap_ledger-static-tcmalloc: LDLIBS = -l:libtcmalloc_minimal.a -lstdc++ -lm

ON_MIMALLOCS := $(addprefix $(WORKLOAD_DIR)/heap_ledger-mimalloc@,3.1.5 3.2.8 3.3.2 3.4.1)
VERSIONS += $(ON_MIMALLOCS) \
	$(foreach number,2.7 2.9.1 2.17.2 2.18.1,$(BUILD)/versions/gperftools@$(number)/conda-meta/history)

# conda-forge's mimalloc does not replace malloc, so the program calls it by its own names.
MIMALLOC_NAMES := $(foreach name,malloc calloc realloc free memalign posix_memalign \
	malloc_usable_size,-D$(name)=mi_$(name))
$(ON_MIMALLOCS): $(WORKLOAD_DIR)/heap_ledger-%: tests/workloads/heap_ledger.c $(WORKLOAD_HEADERS) \
		$(BUILD)/versions/%/conda-meta/history
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) $(MIMALLOC_NAMES))
$(ON_MIMALLOCS): LDLIBS = $(BUILD)/versions/$*/lib/libmimalloc.so -Wl,-rpath,'$$ORIGIN/../versions/$*/lib'
