# Programs whose stacks are hard to unwind.
$(WORKLOAD_DIR)/odd_frames: LDLIBS = -Wl,-rpath,'$$ORIGIN'
WORKLOADS += $(WORKLOAD_DIR)/odd_frames.symbols
$(WORKLOAD_DIR)/odd_frames.symbols: $(WORKLOAD_DIR)/odd_frames
	$(Q)nm $< >$@

$(WORKLOAD_DIR)/libbound_late.so: LDLIBS = -mtls-dialect=gnu2 -Wl,-z,lazy

CGO_CALLERS := $(addprefix $(WORKLOAD_DIR)/cgo_callers,-whole -stripped)
WORKLOADS += $(CGO_CALLERS)
$(WORKLOAD_DIR)/cgo_callers-stripped: GO_FLAGS := -ldflags='-s -w'
$(CGO_CALLERS): $(wildcard tests/workloads/cgo_callers/*) $(WORKLOAD_HEADERS)
	$(call say,BUILD,$@)
	@mkdir -p $(@D)
	$(Q)cd tests/workloads/cgo_callers && CGO_ENABLED=1 GOCACHE=$(abspath $(BUILD))/go-cache \
		go build -buildvcs=false $(GO_FLAGS) -o $(abspath $@)

ON_MUSL := $(addprefix $(WORKLOAD_DIR)/libc_callers-,musl static-musl)
WORKLOADS += $(ON_MUSL)
$(ON_MUSL): tests/workloads/variants/libc_callers.c $(WORKLOAD_HEADERS)
	$(call build_workload,musl-gcc $(WORKLOAD_CFLAGS) $(if $(findstring static,$(@F)),-static))
