# `make check-kernels` runs the end-to-end tests that depend on the kernel in QEMU, on Debian's
# kernels. `make check-kernel-6.1 E2E='-k exec'` takes one kernel, and options for pytest.
KERNEL_CHECKS := check-kernel-6.1 check-kernel-6.12
.PHONY: check-kernels $(KERNEL_CHECKS)

check-kernels:
	$(Q)scripts/packages.sh install build check kernels
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all workloads
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync $(KERNEL_CHECKS)

# 6.1 has only perf links, so 6.12 leaves those to it.
check-kernel-6.12: KINDS := -k 'not perf or perf_map'

# A guest cannot write here, and would take long to compile the tests, so the host does it first.
# Any error in them is the guest's to report.
GUEST_PYTEST = env -u PYTHONDONTWRITEBYTECODE HEAPWATCH_BUILD=$(abspath $(BUILD)) \
	PYTHONPYCACHEPREFIX=$(abspath $(BUILD))/vm/bytecode $(filter-out -B,$(PYTHON)) -m pytest tests/e2e

# Debian's default, voluntary preemption, would hide races between runs of a BPF program.
# Compaction is off as in .ci/run.
$(KERNEL_CHECKS): check-kernel-%: $(BUILD)/heapwatch workloads
	$(call say,VM,"Linux $*")
	$(Q)$(GUEST_PYTEST) --collect-only >/dev/null || true
	$(Q)VM_APPEND='preempt=full sysctl.vm.compaction_proactiveness=0' VM_TIMEOUT=1800 \
		scripts/vm-run $* \
		env CI=$(CI) HEAPWATCH_TIME_SCALE=10 HEAPWATCH_ROUNDS=2 \
		$(GUEST_PYTEST) -m '(vm or vm_only) and not versions' $(KINDS) $(E2E)
