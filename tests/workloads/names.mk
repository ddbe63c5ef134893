# One program as different toolchains and packagers would leave it.
SHOPS := $(addprefix $(WORKLOAD_DIR)/shop-,gcc-pie gcc-no-pie clang-pie clang-no-pie)
DEPOTS := $(addprefix $(WORKLOAD_DIR)/depot-,legacy v0)
WORKLOADS += $(SHOPS) $(DEPOTS) $(WORKLOAD_DIR)/shop-stripped

$(WORKLOAD_DIR)/shop-gcc-%: tests/workloads/names/shop.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS) -f$* -$*)

$(WORKLOAD_DIR)/shop-clang-%: tests/workloads/names/shop.cc $(WORKLOAD_HEADERS)
	$(call build_workload,clang++ $(WORKLOAD_CXXFLAGS) -f$* -$*)

# Its debug file is put out of sight, for tests to copy where they want it found.
$(WORKLOAD_DIR)/shop-stripped: $(WORKLOAD_DIR)/shop-gcc-pie
	$(Q)mkdir -p $(@D)/hidden && objcopy --only-keep-debug $< $(@D)/hidden/shop.debug
	$(Q)objcopy --strip-all --add-gnu-debuglink=$(@D)/hidden/shop.debug $< $@

# The legacy mangling is the default, and stable rustc refuses to be told so.
$(WORKLOAD_DIR)/depot-%: tests/workloads/names/depot.rs
	$(call build_workload,$(RUSTC) -O -g $(if $(filter v0,$*),-C symbol-mangling-version=v0))

$(WORKLOAD_DIR)/early: $(WORKLOAD_DIR)/libearly.so
$(WORKLOAD_DIR)/early: private LDLIBS := -Wl,--no-as-needed,-rpath,'$$ORIGIN' -L$(WORKLOAD_DIR) -learly
