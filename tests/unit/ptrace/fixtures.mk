# The program that the exit tracer's test follows.
EXECS := $(BUILD)/fixtures/ptrace/execs
$(BUILD)/asan/tests/unit/ptrace/%.o: PROJECT_CFLAGS += -DEXECS_PROGRAM='"$(EXECS)"'
TIDY_FLAGS += -DEXECS_PROGRAM='"$(EXECS)"'

$(EXECS): tests/unit/ptrace/fixtures/execs.c
	$(call say,BUILD,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -O2 -pthread -Wall -Wextra $(if $(WERROR),-Werror) -o $@ $<

ifneq ($(filter tests/unit/ptrace/%,$(UNIT_SOURCES)),)
unit: | $(EXECS)
endif
