WORKLOADS += $(WORKLOAD_DIR)/check_line_tables
-include $(BUILD)/obj/tests/workloads/tools/check_line_tables.d

$(WORKLOAD_DIR)/check_line_tables: $(addprefix $(BUILD)/obj/,tests/workloads/tools/check_line_tables.o \
		src/runtimes/python/line_table.o)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)
