DEMO := $(BUILD)/examples/leaky_server

.PHONY: demo
demo:
	$(Q)scripts/packages.sh install build
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all $(DEMO)
	$(BUILD)/heapwatch --interval 1m -- $(DEMO)

# With -fno-builtin the compiler keeps allocations that it could prove unnecessary.
$(DEMO): examples/leaky_server.c
	$(call build_workload,$(CC) -O2 -g -fno-builtin $(WARNINGS))

workloads: $(DEMO)
