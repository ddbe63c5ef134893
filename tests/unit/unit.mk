# Unit tests. `make unit UNIT=profile` builds and runs one folder of them.
UNIT ?= *
UNIT_SOURCES := $(sort $(wildcard tests/unit/$(UNIT)/*.c tests/unit/support/*.c))
TESTED_SOURCES := $(filter-out src/cli/main.c,$(SOURCES))

$(BUILD)/asan/%.o: %.c
	$(call say,CC,"$< (sanitized)")
	@mkdir -p $(@D)
	$(Q)$(CC) $(PROJECT_CFLAGS) -Itests/unit $(SANITIZE) -MMD -MP -c -o $@ $<

# Optimizing Criterion's macros takes longer than running them.
$(BUILD)/asan/%_test.o: private SANITIZE += -O0

$(BUILD)/asan/heapwatch.a: $(TESTED_SOURCES:%.c=$(BUILD)/asan/%.o)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

.PHONY: unit
unit: $(UNIT_SOURCES:%.c=$(BUILD)/asan/%.o) $(BUILD)/asan/heapwatch.a
	$(if $(wildcard tests/unit/$(UNIT)/*_test.c),,$(error tests/unit/$(UNIT) has no tests))
	$(Q)$(CC) $(SANITIZE) -o $(BUILD)/unit-tests $(filter %.o,$^) $(filter %.a,$^) $(LIBS) -lcriterion
	$(Q)G_SLICE=always-malloc $(BUILD)/unit-tests

include $(wildcard tests/unit/*/fixtures.mk)
