# Programs whose stacks are hard to unwind.
$(WORKLOAD_DIR)/odd_frames: LDLIBS = -Wl,-rpath,'$$ORIGIN'
WORKLOADS += $(WORKLOAD_DIR)/odd_frames.symbols
$(WORKLOAD_DIR)/odd_frames.symbols: $(WORKLOAD_DIR)/odd_frames
	$(Q)nm $< >$@

$(WORKLOAD_DIR)/libbound_late.so: LDLIBS = -mtls-dialect=gnu2 -Wl,-z,lazy
