# Without padding or the checkout's path, like the other seeds in tests/fuzz/fuzz.mk.
FUZZ_FIXTURES += $(BUILD)/fuzz/fixtures/typed.so
$(BUILD)/fuzz/fixtures/typed.so: tests/unit/types/fixtures/typed.c
	@mkdir -p $(@D)
	$(Q)gcc -g -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro \
		-Wl,-z,max-page-size=16,-z,common-page-size=16 -ffile-prefix-map="$$PWD"=. -o $@ $<

# Each run makes a whole registry of types.
fuzz-short-typer: FUZZ_RUNS := 1000
