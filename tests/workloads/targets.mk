# The same programs on other allocators and C libraries, and programs that cannot be profiled.
JEMALLOC_ARCHIVE = $(shell $(CC) -print-file-name=libjemalloc_pic.a)
JEMALLOC_EXPORTS := malloc calloc realloc free posix_memalign aligned_alloc memalign valloc \
	mallocx rallocx xallocx sallocx dallocx sdallocx nallocx malloc_usable_size \
	mallctl mallctlbymib mallctlnametomib malloc_stats_print

ON_ALLOCATORS := $(addprefix $(WORKLOAD_DIR)/all_calls-,jemalloc tcmalloc mimalloc)
PREFIXED := $(addprefix $(WORKLOAD_DIR)/c_calls-prefix-,je_ _rjem_)
PLUGINS := $(addprefix $(WORKLOAD_DIR)/libplugin_,one.so two.so)
SANITIZED := $(addprefix $(WORKLOAD_DIR)/blocks-,address leak)
WORKLOADS += $(ON_ALLOCATORS) $(PREFIXED) $(PLUGINS) $(SANITIZED) $(addprefix $(WORKLOAD_DIR)/, \
	all_calls-static all_calls-static-jemalloc c_calls-musl c_calls-static-musl pure_go sleeper32)

$(ON_ALLOCATORS): $(WORKLOAD_DIR)/all_calls-%: tests/workloads/all_calls.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS) -DWITH_$*)
$(ON_ALLOCATORS): LDLIBS = -l$(subst tcmalloc,tcmalloc_minimal,$*)

$(WORKLOAD_DIR)/all_calls-static: tests/workloads/all_calls.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS) -static)

$(WORKLOAD_DIR)/all_calls-static-jemalloc: tests/workloads/all_calls.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS) -DWITH_jemalloc)
$(WORKLOAD_DIR)/all_calls-static-jemalloc: LDLIBS = $(JEMALLOC_ARCHIVE)

$(WORKLOAD_DIR)/c_calls-musl: tests/workloads/c_calls.c $(WORKLOAD_HEADERS)
	$(call build_workload,musl-gcc $(WORKLOAD_CFLAGS))

$(WORKLOAD_DIR)/c_calls-static-musl: tests/workloads/c_calls.c $(WORKLOAD_HEADERS)
	$(call build_workload,musl-gcc $(WORKLOAD_CFLAGS) -static)

# As if jemalloc had been configured with a prefix: the program and the archive are renamed alike.
$(PREFIXED): $(WORKLOAD_DIR)/c_calls-prefix-%: tests/workloads/c_calls.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -r -nostdlib)
	$(Q)objcopy $(foreach name,$(JEMALLOC_EXPORTS),--redefine-sym $(name)=$*$(name)) $@ $@.o
	$(Q)$(CC) -pthread -o $@ $@.o -lm && rm $@.o
$(PREFIXED): LDLIBS = $(JEMALLOC_ARCHIVE)

$(PLUGINS): $(WORKLOAD_DIR)/lib%.so: tests/workloads/variants/plugin.c
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -shared -fPIC -DNAME=$* \
		-DFRAME_BYTES=$(if $(filter %one,$*),256,512))
$(WORKLOAD_DIR)/changing_code: LDLIBS = -Wl,-rpath,'$$ORIGIN'

$(SANITIZED): $(WORKLOAD_DIR)/blocks-%: tests/workloads/blocks.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -fsanitize=$*)

$(WORKLOAD_DIR)/sleeper32: tests/workloads/variants/sleeper32.c
	$(call build_workload,$(CC) -m32 -static -nostdlib -e wait_forever)

$(WORKLOAD_DIR)/pure_go: tests/workloads/variants/pure_go.go
	$(call build_workload,CGO_ENABLED=0 GOCACHE=$(abspath $(BUILD))/go-cache go build)

$(BUILD)/lint/tests/workloads/variants/plugin.c.tidy: TIDY_FLAGS = -DNAME=plugin -DFRAME_BYTES=256
