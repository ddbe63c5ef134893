WITH_HEAPS := $(addprefix $(WORKLOAD_DIR)/heaps-,jemalloc mimalloc)
WORKLOADS += $(WITH_HEAPS)

$(WITH_HEAPS): $(WORKLOAD_DIR)/heaps-%: tests/workloads/variants/heaps.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -DWITH_$*)
$(WITH_HEAPS): LDLIBS = -l$*

$(WORKLOAD_DIR)/newer_calls: | $(WORKLOAD_DIR)/libnewer_mimalloc.so
$(WORKLOAD_DIR)/newer_calls: private LDLIBS = -L$(WORKLOAD_DIR) -lnewer_mimalloc -Wl,-rpath,'$$ORIGIN'
