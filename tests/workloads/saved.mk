# For the tests of captures and event logs.
WORKLOADS += $(WORKLOAD_DIR)/read_syscap $(WORKLOAD_DIR)/blocks-rebuilt

$(WORKLOAD_DIR)/read_syscap: tests/workloads/variants/read_syscap.c
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) $(shell pkg-config --cflags sysprof-capture-4))
$(WORKLOAD_DIR)/read_syscap: LDLIBS = $(shell pkg-config --libs sysprof-capture-4)

# After an edit and a change of compiler: every address, line number and inlined call differs.
$(WORKLOAD_DIR)/blocks-rebuilt: tests/workloads/blocks.c $(WORKLOAD_HEADERS)
	$(Q)mkdir -p $(BUILD)/edited && (echo && echo && cat $<) >$(BUILD)/edited/blocks.c
	$(Q)$(CLANG) $(WORKLOAD_CFLAGS) -O0 -w -no-pie -o $@ $(BUILD)/edited/blocks.c
