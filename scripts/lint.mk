# `make lint`. Each check leaves a stamp, so only what changed is checked again.
# `make build/lint/src/base/units.c.tidy` checks one file.
LINT := $(BUILD)/lint
find_files = $(sort $(shell find $(wildcard .ci bpf examples include scripts src tests vmlinux) \
	-type f \( $(1) \)))
C_FILES := $(call find_files,-name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')
SHELL_FILES := $(sort $(shell grep -rIlE '^.!/.*sh$$|^. shellcheck shell' .ci packaging scripts tests))
PYTHON_FILES := $(call find_files,-name '*.py')
TIDY_STAMPS := $(patsubst %,$(LINT)/%.tidy,$(filter-out %.h,$(C_FILES)))

tidy_flags = $(strip $(if $(filter %.bpf.c,$(1)),$(BPF_CFLAGS), \
	$(if $(filter %.c,$(1)),$(PROJECT_CFLAGS),$(WORKLOAD_CXXFLAGS)) \
	-Itests/unit -Itests/workloads $(TIDY_FLAGS)))

.PHONY: lint quick-lint tidy
lint: quick-lint tidy
tidy: $(TIDY_STAMPS)
quick-lint: $(addprefix $(LINT)/,format layers shell python)

$(LINT)/format: $(C_FILES) .clang-format
	$(call say,FORMAT,"$(words $(C_FILES)) files")
	$(Q)clang-format --dry-run --Werror $(C_FILES)
	@mkdir -p $(@D) && touch $@

$(LINT)/layers: $(filter src/% include/% bpf/%,$(C_FILES)) $(OBJECTS) scripts/check_layers.py
	$(call say,LAYERS,src)
	$(Q)$(PYTHON) scripts/check_layers.py $(ARCH) $(BUILD)/obj
	@mkdir -p $(@D) && touch $@

$(LINT)/shell: $(SHELL_FILES)
	$(call say,SHELL,"$(words $(SHELL_FILES)) files")
	$(Q)shellcheck $(SHELL_FILES)
	@mkdir -p $(@D) && touch $@

$(LINT)/python: $(PYTHON_FILES)
	$(call say,MYPY,"$(words $(PYTHON_FILES)) files")
	$(Q)$(PYTHON) -m mypy --strict --no-error-summary --cache-dir $(LINT)/mypy $(PYTHON_FILES)
	$(Q)$(PYTHON) -m pyflakes $(PYTHON_FILES)
	@mkdir -p $(@D) && touch $@

# It can find nothing in C, and clang-tidy 14 would spend a tenth of its matching on it.
NOT_FOR_C := --checks=-misc-unused-using-decls

# clang-tidy counts the warnings it hides even when quiet, so its output is shown only on failure.
$(LINT)/%.tidy: % .clang-tidy tests/.clang-tidy | $(SKELETONS)
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(call tidy_flags,$<) -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $(if $(filter %.c,$<),$(NOT_FOR_C)) $< -- $(call tidy_flags,$<) >$@ 2>&1 || { cat $@; exit 1; }
