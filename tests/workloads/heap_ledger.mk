WORKLOADS += $(WORKLOAD_DIR)/list_pieces

$(BUILD)/obj/heapwatch.a: $(filter-out %/cli/main.o,$(OBJECTS))
	$(Q)rm -f $@ && $(AR) rcsT $@ $^

$(WORKLOAD_DIR)/list_pieces: $(BUILD)/obj/tests/workloads/tools/list_pieces.o $(BUILD)/obj/heapwatch.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)
