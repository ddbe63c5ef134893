# `make check-sanitizers` builds all of heapwatch with ASan and UBSan, and again with TSan, and runs
# a part of the end-to-end tests against each. `make check-thread E2E='-k exec'` takes one build.
SANITIZER_CHECKS := check-address check-thread
SANITIZED_TESTS ?= $(addprefix tests/e2e/,$(shell grep '^test' tests/sanitizers/tests.txt))
# Perf links only take long. `env1` preloads jemalloc, which replaces a sanitizer's allocator.
UNSANITIZED := not perf and not env1
.PHONY: check-sanitizers $(SANITIZER_CHECKS)

check-sanitizers:
	$(Q)scripts/packages.sh install build check
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) workloads
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync $(SANITIZER_CHECKS)

# Findings go into files, because a test may kill heapwatch, or expect it to fail.
findings = $(abspath $(BUILD)/$(1)/findings)
sanitizer_options = $(shell pkg-config --cflags glib-2.0) -DFINDINGS=$(call findings,$(1)) \
	tests/sanitizers/options.c

# Of the same objects as the unit tests.
$(BUILD)/address/heapwatch: $(patsubst %.c,$(BUILD)/asan/%.o,$(SOURCES) $(BUILD)/generated/pprof.pb-c.c) \
		tests/sanitizers/options.c
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(SANITIZE) $(call sanitizer_options,address) -o $@ $(filter %.o,$^) $(LIBS)

WRAPPED = $(shell awk -F', *' '/^WRAP/ { print $$2 }' tests/sanitizers/glib_ordering.c)
.PHONY: $(BUILD)/thread/heapwatch
$(BUILD)/thread/heapwatch:
	$(Q)rm -f $@
	$(Q)$(MAKE) --no-print-directory all BUILD=$(@D) CFLAGS='-O1 -g1 -fsanitize=thread' \
		LDFLAGS='$(call sanitizer_options,thread) tests/sanitizers/glib_ordering.c \
			$(WRAPPED:%=-Xlinker --wrap=%)'

$(SANITIZER_CHECKS): FINDINGS = $(call findings,$*)
$(SANITIZER_CHECKS): check-%: $(BUILD)/%/heapwatch workloads
	$(Q)rm -rf $(FINDINGS) && mkdir -p $(FINDINGS) && chmod 1777 $(FINDINGS)
	$(Q)ln -sfn ../workloads $(BUILD)/$*/workloads
	$(Q)HEAPWATCH_BUILD=$(abspath $(BUILD)/$*) $(PYTHON) -m pytest $(SANITIZED_TESTS) \
		-k '$(UNSANITIZED)' $(E2E); \
		status=$$?; ! find $(FINDINGS) -type f -exec cat {} + | grep '' && exit $$status
