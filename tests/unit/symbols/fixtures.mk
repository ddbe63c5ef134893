# Programs that print where their own call sites are, in each form that debug information takes.
SYMBOLS_IN := tests/unit/symbols/fixtures
SYMBOLS_OUT := $(BUILD)/fixtures/symbols
$(BUILD)/asan/tests/unit/symbols/%.o: PROJECT_CFLAGS += -DSYMBOL_FIXTURES='"$(SYMBOLS_OUT)"'
TIDY_FLAGS += -DSYMBOL_FIXTURES='"$(SYMBOLS_OUT)"'

# $(call symbols_fixture,NAME,SOURCE,COMPILER AND FLAGS)
define symbols_fixture
SYMBOLS_FIXTURES += $(SYMBOLS_OUT)/$(1)
$(SYMBOLS_OUT)/$(1): $(SYMBOLS_IN)/$(2) $(SYMBOLS_IN)/site.h
	$$(call say,BUILD,$$@)
	@mkdir -p $$(@D)
	$$(Q)$(3) -o $$@ $$<
endef

SYMBOLS_GCC := gcc -O2 -g -fno-toplevel-reorder -rdynamic
SYMBOLS_RUSTC := $(RUSTC) -O -g -C prefer-dynamic -C rpath
$(eval $(call symbols_fixture,gcc,calls.c,$(SYMBOLS_GCC)))
$(eval $(call symbols_fixture,gcc-dwarf4,calls.c,$(SYMBOLS_GCC) -gdwarf-4 -no-pie))
$(eval $(call symbols_fixture,gcc-zlib,calls.c,$(SYMBOLS_GCC) -gz=zlib))
$(eval $(call symbols_fixture,gcc-zdebug,calls.c,$(SYMBOLS_GCC) -gz=zlib-gnu))
$(eval $(call symbols_fixture,gcc-zstd,calls.c,$(SYMBOLS_GCC) -Xlinker --compress-debug-sections=zstd))
$(eval $(call symbols_fixture,gcc-lto,calls.c,gcc -O2 -g -flto))
$(eval $(call symbols_fixture,gcc-static,calls.c,gcc -O2 -g -static))
$(eval $(call symbols_fixture,gcc-no-id,calls.c,$(SYMBOLS_GCC) -Xlinker --build-id=none))
$(eval $(call symbols_fixture,gcc-debug-frame,calls.c,$(SYMBOLS_GCC) -fno-asynchronous-unwind-tables))
$(eval $(call symbols_fixture,gcc-discarded,discarded.c,gcc -O2 -g -ffunction-sections -Xlinker --gc-sections))
$(eval $(call symbols_fixture,clang,calls.c,$(CLANG) -O2 -gdwarf-5 -ffunction-sections))
$(eval $(call symbols_fixture,clang-dwarf4,calls.c,$(CLANG) -O2 -gdwarf-4))
$(eval $(call symbols_fixture,musl,calls.c,musl-gcc -O2 -g))
$(eval $(call symbols_fixture,g++,classes.cc,g++ -O2 -g))
$(eval $(call symbols_fixture,clang++,classes.cc,$(CLANG) -O2 -g))
$(eval $(call symbols_fixture,rust-legacy,modules.rs,$(SYMBOLS_RUSTC)))
$(eval $(call symbols_fixture,rust-v0,modules.rs,$(SYMBOLS_RUSTC) -C symbol-mangling-version=v0))
$(eval $(call symbols_fixture,frames.so,frames.s,gcc -shared -Xlinker --no-as-needed -e no_cfi))
$(eval $(call symbols_fixture,bare.so,bare.s,gcc -shared -nostdlib))
$(eval $(call symbols_fixture,go_table.so,go_table.s,gcc -shared -nostdlib))
$(eval $(call symbols_fixture,realigned.so,realigned.c,gcc -O2 -shared -fPIC))

# Two units, so that the second's parts of the shared sections do not start at 0. The packagers of
# binutils 2.40 and LLVM 14 each take only some forms. $(call split_fixture,NAME,COMPILER,PACKAGER)
define split_fixture
SYMBOLS_FIXTURES += $(SYMBOLS_OUT)/$(1)
$(SYMBOLS_OUT)/$(1): $(addprefix $(SYMBOLS_IN)/,first_unit.c scattered.c site.h)
	$$(call say,BUILD,$$@)
	@mkdir -p $$(@D)
	$$(Q)$(2) -O2 -gsplit-dwarf -c -o $$@-first.o $(SYMBOLS_IN)/first_unit.c
	$$(Q)$(2) -O2 -gsplit-dwarf -c -o $$@-second.o $(SYMBOLS_IN)/scattered.c
	$(if $(3),$$(Q)$(3) -o $$@.dwp $$@-first.dwo $$@-second.dwo)
	$$(Q)$(2) -o $$@ $$@-first.o $$@-second.o
endef
$(eval $(call split_fixture,gcc-split4,gcc -gdwarf-4,dwp))
$(eval $(call split_fixture,gcc-split5,gcc -gdwarf-5))
$(eval $(call split_fixture,gcc-split-unread,gcc -g))
$(eval $(call split_fixture,gcc-split-zlib,gcc -gdwarf-5 -gz -ffunction-sections))
$(eval $(call split_fixture,clang-split4,$(CLANG) -gdwarf-4,llvm-dwp))
$(eval $(call split_fixture,clang-split5,$(CLANG) -gdwarf-5,llvm-dwp))

# NAME.stripped links to NAME.debug.
$(SYMBOLS_OUT)/%.stripped: $(SYMBOLS_OUT)/%
	$(Q)objcopy --only-keep-debug --compress-debug-sections $< $<.debug
	$(Q)objcopy --strip-all --add-gnu-debuglink=$<.debug $< $@

$(SYMBOLS_OUT)/gcc.mini: $(SYMBOLS_OUT)/gcc.stripped
	$(Q)objcopy --strip-debug $(<:.stripped=.debug) $@.symbols && xz -f $@.symbols
	$(Q)objcopy --add-section .gnu_debugdata=$@.symbols.xz $< $@

# As in a Debian -dbgsym package: what two programs share moves to NAME.alt.
$(SYMBOLS_OUT)/%.dwz: $(SYMBOLS_OUT)/%
	$(Q)cp $< $@ && cp $< $@.twin
	$(Q)dwz -m $<.alt -M /usr/lib/debug/.dwz/x86_64-linux-gnu/fixture.debug $@ $@.twin

SYMBOLS_FIXTURES += $(addprefix $(SYMBOLS_OUT)/,gcc.stripped gcc-no-id.stripped \
	gcc-dwarf4.stripped gcc-debug-frame.stripped gcc.mini gcc.dwz)

unit: $(if $(filter tests/unit/symbols/%,$(UNIT_SOURCES)),$(SYMBOLS_FIXTURES))
