# The Pythons of tests/e2e/harness/pythons.py. libpython-VERSION is a program that links with one.
DEBIAN13 := $(BUILD)/debian13
CONDA_PYTHONS := 3.9 3.10 3.12 3.14
WORKLOADS += $(addprefix $(WORKLOAD_DIR)/libpython-,3.11 3.13)
PYTHON_VERSIONS := $(CONDA_PYTHONS:%=$(WORKLOAD_DIR)/libpython-%) \
	$(BUILD)/versions/python-freethreading@3.13/conda-meta/history
VERSIONS += $(PYTHON_VERSIONS)

.PHONY: python-versions
python-versions: $(PYTHON_VERSIONS)

$(DEBIAN13)/etc/fstab: scripts/debian13-root
	$(call say,ROOT,$(DEBIAN13))
	$(Q)$< $(DEBIAN13)

$(BUILD)/versions/python%/conda-meta/history: CONDA_FLAGS :=

$(WORKLOAD_DIR)/libpython-%: tests/workloads/variants/python_main.c
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS))

$(WORKLOAD_DIR)/libpython-3.11: LDLIBS = -l:libpython3.11.so.1.0

# It is linked with this machine's C library, and runs with Debian 13's.
$(WORKLOAD_DIR)/libpython-3.13: $(DEBIAN13)/etc/fstab
$(WORKLOAD_DIR)/libpython-3.13: LDLIBS = -Wl,--allow-shlib-undefined \
	$(DEBIAN13)/usr/lib/$(ARCH)-linux-gnu/libpython3.13.so.1.0

$(CONDA_PYTHONS:%=$(WORKLOAD_DIR)/libpython-%): $(WORKLOAD_DIR)/libpython-%: \
		tests/workloads/variants/python_main.c $(BUILD)/versions/python@%/conda-meta/history
	$(call build_workload,$(CC) $(WORKLOAD_CFLAGS))
$(CONDA_PYTHONS:%=$(WORKLOAD_DIR)/libpython-%): LDLIBS = \
	$(BUILD)/versions/python@$*/lib/libpython$*.so -Wl,-rpath,'$$ORIGIN/../versions/python@$*/lib'
