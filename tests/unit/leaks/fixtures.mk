# The program that the leak scan's tests look at. A sanitizer's terabytes of shadow memory would
# take minutes to pass over before Linux 6.7, so it is not a fork of the test.
SCANNED := $(BUILD)/fixtures/leaks/scanned
$(BUILD)/asan/tests/unit/leaks/%.o: PROJECT_CFLAGS += -DSCANNED_PROGRAM='"$(SCANNED)"'
TIDY_FLAGS += -DSCANNED_PROGRAM='"$(SCANNED)"'

$(SCANNED): tests/unit/leaks/fixtures/scanned.c tests/unit/leaks/fixtures/scanned.h
	$(call say,BUILD,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -O2 -D_GNU_SOURCE -Wall -Wextra $(if $(WERROR),-Werror) -o $@ $<

ifneq ($(filter tests/unit/leaks/%,$(UNIT_SOURCES)),)
unit: | $(SCANNED)
endif
