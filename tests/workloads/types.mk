# Programs with known numbers of each type, as different toolchains and packagers would leave them.
OBJECTS_BUILDS := $(addprefix $(WORKLOAD_DIR)/objects-,debug stripped-no-pie static no-rtti clang)
STRUCTS_BUILDS := $(addprefix $(WORKLOAD_DIR)/structs-,gcc clang dwarf4 with-libstdc++)
WORKLOADS += $(OBJECTS_BUILDS) $(STRUCTS_BUILDS) $(WORKLOAD_DIR)/objects-stripped

objects_debug := $(CXX) $(WORKLOAD_CXXFLAGS)
objects_stripped-no-pie := $(CXX) $(WORKLOAD_CXXFLAGS) -g0 -s -fno-pie -no-pie
objects_no-rtti := $(CXX) $(WORKLOAD_CXXFLAGS) -g0 -fno-rtti
objects_clang := clang++ $(WORKLOAD_CXXFLAGS)
objects_static := $(CXX) $(WORKLOAD_CXXFLAGS) -g0 -s -static
$(OBJECTS_BUILDS): $(WORKLOAD_DIR)/objects-%: \
		tests/workloads/types/objects.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(objects_$*))

$(WORKLOAD_DIR)/objects-stripped: $(WORKLOAD_DIR)/objects-debug
	$(Q)objcopy --strip-all $< $@

structs_gcc := $(CC)
structs_clang := clang
structs_dwarf4 := $(CC) -gdwarf-4 -gz -fno-pie -no-pie
structs_with-libstdc++ := $(CC) -Wl,--no-as-needed -lstdc++
$(STRUCTS_BUILDS): $(WORKLOAD_DIR)/structs-%: tests/workloads/types/structs.c \
		tests/workloads/types/engine.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(structs_$*) $(WORKLOAD_CFLAGS) $(word 2,$^))
