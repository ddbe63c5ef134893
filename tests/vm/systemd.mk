# `make check-systemd` installs the package in QEMU, with systemd as PID 1, and tests the unit there.
# KERNEL=6.12 takes the other kernel, and E2E passes options on to pytest.
KERNEL ?= 6.1
SYSTEMD_ROOT := $(BUILD)/vm/systemd.ext4

.PHONY: check-systemd systemd-tests
check-systemd:
	$(Q)scripts/packages.sh install build kernels systemd
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) systemd-tests

$(BUILD)/vm/%/vmlinuz:
	$(Q)scripts/vm-kernel $* $(@D)

# Only what the package depends on. The file changes only when that does.
$(BUILD)/vm/depends: deb
	@mkdir -p $(@D)
	$(Q)dpkg-deb -f $(DEB) Depends | sed -E 's/ \([^)]*\)| \|[^,]*//g; s/,//g' >$@.new
	$(Q)cmp -s $@.new $@ || cp $@.new $@

$(SYSTEMD_ROOT): $(BUILD)/vm/depends tests/systemd/make-root tests/systemd/agent
	$(call say,ROOT,$@)
	$(Q)tests/systemd/make-root $@ $$(cat $<)

systemd-tests: $(SYSTEMD_ROOT) $(BUILD)/vm/$(KERNEL)/vmlinuz $(WORKLOAD_DIR)/leaky_unit
	$(call say,VM,"systemd on Linux $(KERNEL)")
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)) HEAPWATCH_KERNEL=$(KERNEL) HEAPWATCH_DEB=$(abspath $(DEB)) \
		PYTHONPATH=tests/e2e $(PYTHON) -m pytest -p no:cacheprovider --tb=short tests/systemd $(E2E)
