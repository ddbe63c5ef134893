# The programs that test the walker of glibc's heap, in other builds.
STATIC_LEDGERS := $(addprefix $(WORKLOAD_DIR)/heap_ledger-,static static-pie)
WORKLOADS += $(STATIC_LEDGERS)

$(STATIC_LEDGERS): $(WORKLOAD_DIR)/heap_ledger-%: tests/workloads/heap_ledger.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -$*)

# Built for the oldest glibc, they run under each one's loader.
GLIBC_VERSIONS := $(patsubst %,$(BUILD)/versions/sysroot_linux-64@%/conda-meta/history,2.28 2.34 2.39)
OLDEST_GLIBC := $(BUILD)/versions/sysroot_linux-64@2.28/$(ARCH)-conda-linux-gnu/sysroot
FOR_ANY_GLIBC := $(addprefix $(WORKLOAD_DIR)/,heap_ledger-any-glibc odd_chunks-any-glibc)
VERSIONS += $(GLIBC_VERSIONS) $(FOR_ANY_GLIBC)

$(FOR_ANY_GLIBC): $(WORKLOAD_DIR)/%-any-glibc: tests/workloads/%.c $(WORKLOAD_HEADERS) \
		| $(firstword $(GLIBC_VERSIONS))
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) --sysroot=$(OLDEST_GLIBC) \
		-B$(OLDEST_GLIBC)/usr/lib64 -L$(OLDEST_GLIBC)/lib64 \
		-idirafter /usr/include/$(ARCH)-linux-gnu -idirafter /usr/include)
$(FOR_ANY_GLIBC): LDLIBS = -ldl
