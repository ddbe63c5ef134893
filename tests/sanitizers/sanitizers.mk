# `make check-sanitizers` builds all of heapwatch with ASan and UBSan, and again with TSan, and runs
# a part of the end-to-end tests against each. `make check-thread E2E='-k exec'` takes one build.
SANITIZER_CHECKS := check-address check-thread
SANITIZED_TESTS ?= $(addprefix tests/e2e/,$(shell grep '^test' tests/sanitizers/tests.txt))
# Perf links only take long. `env1` preloads jemalloc, which replaces a sanitizer's allocator.
UNSANITIZED := not perf and not env1
.PHONY: check-sanitizers $(SANITIZER_CHECKS)

check-address: SANITIZER_FLAGS := $(SANITIZE)
check-thread: SANITIZER_FLAGS := -O1 -g -fsanitize=thread
check-thread: SANITIZER_LINK = tests/sanitizers/glib_ordering.c $(WRAPPED:%=-Xlinker --wrap=%)
WRAPPED = $(shell awk -F', *' '/^WRAP/ { print $$2 }' tests/sanitizers/glib_ordering.c)

check-sanitizers:
	$(Q)scripts/packages.sh install build check
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) workloads
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync $(SANITIZER_CHECKS)

# Findings go into files, because a test may kill heapwatch, or expect it to fail.
$(SANITIZER_CHECKS): FINDINGS = $(abspath $(BUILD)/$*/findings)
$(SANITIZER_CHECKS): check-%: workloads
	$(Q)rm -rf $(FINDINGS) $(BUILD)/$*/heapwatch && mkdir -p $(FINDINGS) && chmod 1777 $(FINDINGS)
	$(Q)ln -sfn ../workloads $(BUILD)/$*/workloads
	$(Q)$(MAKE) --no-print-directory all BUILD=$(BUILD)/$* CFLAGS='$(SANITIZER_FLAGS)' \
		LDFLAGS='$(shell pkg-config --cflags glib-2.0) -DFINDINGS=$(FINDINGS) \
			tests/sanitizers/options.c $(SANITIZER_LINK)'
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)/$*) $(PYTHON) -m pytest $(SANITIZED_TESTS) \
		-k '$(UNSANITIZED)' $(E2E); \
		status=$$?; ! find $(FINDINGS) -type f -exec cat {} + | grep '' && exit $$status
