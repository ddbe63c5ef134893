WORKLOADS += $(WORKLOAD_DIR)/made_run
MADE_RUN_OBJECTS := $(addprefix $(BUILD)/obj/tests/,workloads/tools/made_run.o \
	unit/support/snapshot_builder.o unit/support/made_look.o)

$(MADE_RUN_OBJECTS): PROJECT_CFLAGS += -Itests/unit
-include $(MADE_RUN_OBJECTS:.o=.d)

$(WORKLOAD_DIR)/made_run: $(MADE_RUN_OBJECTS) $(BUILD)/obj/heapwatch.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)
