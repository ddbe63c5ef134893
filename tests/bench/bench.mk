# `make bench`. BENCH passes arguments on: `make bench BENCH='pair frames --rounds 9'`.
BENCH_DIR := $(BUILD)/bench

.PHONY: bench bench-programs
bench:
	$(Q)scripts/packages.sh install build bench
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all bench-programs
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/e2e \
		$(PYTHON) tests/bench/bench.py $(BENCH)

MEMRAY := $(BUILD)/versions/memray/conda-meta/history
$(MEMRAY): CONDA_FLAGS := python=3.11

bench-programs: $(MEMRAY) $(addprefix $(BENCH_DIR)/,floor floor.bpf.o libsteps.so libstopwatch.so ring ring.bpf.o model_bench read_pages play_shape) \
	$(addprefix $(BENCH_DIR)/loops-,glibc jemalloc tcmalloc mimalloc) \
	$(addprefix $(BENCH_DIR)/,orders channel shared_frames) \
	$(addprefix $(WORKLOAD_DIR)/,blocks contention frames holders reach)

$(BENCH_DIR)/loops-%: LDLIBS = -Wl,--no-as-needed -l$(patsubst glibc,c,$(*:tcmalloc=tcmalloc_minimal))
$(BENCH_DIR)/loops-%: tests/bench/loops.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS) -fsized-deallocation)

$(BENCH_DIR)/%.bpf.o: tests/bench/%.bpf.c $(wildcard include/heapwatch/*.h)
	$(call build_workload,$(CLANG) $(BPF_CFLAGS) -c)

$(BUILD)/obj/tests/bench/floor.o: $(SKELETONS)

$(BENCH_DIR)/heapwatch.a: $(filter-out %/cli/main.o,$(OBJECTS))
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(addprefix $(BENCH_DIR)/,floor ring model_bench read_pages): $(BENCH_DIR)/%: $(BUILD)/obj/tests/bench/%.o \
		$(BENCH_DIR)/heapwatch.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

SHAPE_SOURCES := $(addprefix tests/unit/profile/,shape.c shape_catalog.c)
$(BENCH_DIR)/play_shape: LDLIBS = $(SHAPE_SOURCES) -lm
$(BENCH_DIR)/play_shape: tests/bench/play_shape.c $(SHAPE_SOURCES) tests/unit/profile/shape.h \
		$(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS))

$(BENCH_DIR)/lib%.so: tests/bench/lib%.c
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -shared -fPIC)

$(BENCH_DIR)/orders: tests/bench/services/orders.cc
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS))

$(BENCH_DIR)/channel: tests/bench/services/channel.rs
	$(call build_workload,$(RUSTC) -O -g)

$(BENCH_DIR)/shared_frames: tests/bench/services/shared_frames.c
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS))
