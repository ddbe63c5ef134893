# The end-to-end tests. `make e2e E2E='-k realloc'` passes options on to pytest.
.PHONY: e2e
e2e: $(BUILD)/heapwatch workloads
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests/e2e $(E2E)

# Other versions of allocators and Python. build/versions/NAME@VERSION is that package of conda-forge.
# A .mk file in tests/workloads/ adds such folders, and the programs that it links with them, to VERSIONS.
MICROMAMBA ?= $(or $(shell command -v micromamba),/usr/local/bin/micromamba)
CONDA_FLAGS := --no-deps
$(BUILD)/versions/%/conda-meta/history:
	$(call say,CONDA,$*)
	$(Q)$(MICROMAMBA) create --yes --quiet $(CONDA_FLAGS) --override-channels --channel conda-forge \
		--prefix $(abspath $(BUILD))/versions/$* $(subst @,=,$*) >/dev/null

.PHONY: check-versions
check-versions: $(BUILD)/heapwatch workloads $(VERSIONS)
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests/e2e -m versions -n 2 $(E2E)
