# The end-to-end tests. `make e2e E2E='-k realloc'` passes options on to pytest.
.PHONY: e2e
e2e: $(BUILD)/heapwatch workloads
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests/e2e $(E2E)
