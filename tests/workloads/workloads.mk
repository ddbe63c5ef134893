# The programs that the end-to-end tests profile, built into build/workloads/.
# NAME.c and NAME.cc become NAME, and libNAME.c becomes libNAME.so. For anything else, put a .mk
# file in this folder that has a rule and adds its target to WORKLOADS. Sources in subfolders are
# built only by such rules.
WORKLOAD_DIR := $(BUILD)/workloads
# Like a distribution's programs: optimised, with no frame pointers. Without -fno-builtin the
# compiler would remove or merge the very calls under test.
WORKLOAD_FLAGS := -O2 -g -fomit-frame-pointer -fno-builtin -pthread -D_GNU_SOURCE \
	-Wall -Wextra $(if $(WERROR),-Werror) -Itests/workloads
WORKLOAD_CFLAGS := -std=gnu11 $(WORKLOAD_FLAGS)
WORKLOAD_CXXFLAGS := -std=gnu++17 -fsized-deallocation $(WORKLOAD_FLAGS)
WORKLOAD_HEADERS := $(wildcard tests/workloads/*.h)

WORKLOADS := $(addprefix $(WORKLOAD_DIR)/,$(patsubst lib%,lib%.so, \
	$(basename $(notdir $(wildcard tests/workloads/*.c tests/workloads/*.cc)))))

# $(call build_workload,COMPILER AND FLAGS) is a whole recipe. Set LDLIBS on a target for more.
define build_workload
$(call say,BUILD,$@)
@mkdir -p $(@D)
$(Q)$(1) -o $@ $< $(LDLIBS)
endef

$(WORKLOAD_DIR)/%: tests/workloads/%.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS))

$(WORKLOAD_DIR)/%: tests/workloads/%.cc $(WORKLOAD_HEADERS)
	$(call build_workload,$(CXX) $(WORKLOAD_CXXFLAGS))

$(WORKLOAD_DIR)/lib%.so: tests/workloads/lib%.c $(WORKLOAD_HEADERS)
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS) -shared -fPIC)

include $(filter-out %/workloads.mk,$(wildcard tests/workloads/*.mk))

.PHONY: workloads
workloads: $(WORKLOADS)
