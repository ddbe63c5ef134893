# A program that allocates before main, linked in each way that changes how it is loaded.
EARLY_KINDS := $(addprefix $(WORKLOAD_DIR)/early-,static-pie norelro musl)
WORKLOADS += $(EARLY_KINDS) $(WORKLOAD_DIR)/pools-stripped

$(EARLY_KINDS): $(WORKLOAD_DIR)/early-%: tests/workloads/early.c tests/workloads/libearly.c \
	$(WORKLOAD_HEADERS)
	$(call build_workload,$(if $(filter musl,$*),musl-gcc,$(CC)) $(WORKLOAD_CFLAGS) \
		tests/workloads/libearly.c)
$(WORKLOAD_DIR)/early-static-pie: LDLIBS = -static-pie
$(WORKLOAD_DIR)/early-norelro: LDLIBS = -Wl,-z,norelro

$(WORKLOAD_DIR)/pools-stripped: $(WORKLOAD_DIR)/pools
	$(Q)strip -o $@ $<
