# With the allocator in the program's own code.
WORKLOADS += $(addprefix $(WORKLOAD_DIR)/code_mover-,static hookable)

$(WORKLOAD_DIR)/code_mover-static: tests/workloads/code_mover.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -static)

$(WORKLOAD_DIR)/code_mover-hookable: tests/workloads/code_mover.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -DHOOKABLE)

$(BUILD)/lint/tests/workloads/code_mover.c.tidy: TIDY_FLAGS = -DHOOKABLE
