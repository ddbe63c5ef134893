HEAP_PLUGINS := $(addprefix $(WORKLOAD_DIR)/libheap_,one.so two.so)
WORKLOADS += $(HEAP_PLUGINS)

$(HEAP_PLUGINS): $(WORKLOAD_DIR)/libheap_%.so: tests/workloads/variants/heap_plugin.c
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -shared -fPIC $(if $(filter one,$*),-O0))
