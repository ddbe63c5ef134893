# libFuzzer targets, one for each tests/fuzz/NAME.c. `make fuzz [FUZZ=NAME] [FUZZ_SECONDS=N]` keeps
# what it learns in build/fuzz/NAME.corpus. `make fuzz-check` is short, and starts from the seeds.
FUZZ_OUT := $(BUILD)/fuzz
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ ?= $(FUZZERS)
FUZZ_SECONDS ?= 60

# Only these are instrumented. Whatever else a target needs comes from heapwatch's own objects.
FUZZED_SOURCES := $(filter-out %/file_view.c,$(filter $(foreach part, \
	base/% symbols/% allocators/% capture/% event_log/% profile/% snapshot/% report/% \
	assembly/% modules/% runtimes/% walkers/% heap/% core/% types/% memory/memory_view memory/spans \
	look/python_graph leaks/suppressions gate/relocate ptrace/seccomp service/config% service/protocol, \
	src/$(part).c src/arch/$(ARCH)/$(part).c),$(SOURCES)))
FUZZ_SUPPORT := $(wildcard tests/fuzz/support/*.c) tests/unit/support/snapshot_builder.c \
	tests/unit/allocators/planning.c $(wildcard tests/unit/support/made_*.c)
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_INCLUDES := -Itests/fuzz -Itests/unit -DFUZZ_FIXTURES='"$(FUZZ_OUT)/fixtures/"'
$(BUILD)/lint/tests/fuzz/%: PROJECT_CFLAGS += $(FUZZ_INCLUDES)

# Waiting for the plain object brings in whatever the file needs generated. The depth of the stack
# varies with where it starts, so as coverage it would make runs differ.
$(FUZZ_OUT)/src/%.o: src/%.c tests/fuzz/fuzz.mk | $(BUILD)/obj/src/%.o
	$(call say,CC,"$< (fuzzed)")
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(PROJECT_CFLAGS) -w $(FUZZ_CFLAGS) -fsanitize=fuzzer \
		-fno-sanitize-coverage=stack-depth -MMD -MP -c -o $@ $<

$(FUZZ_OUT)/tests/%.o: tests/%.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(PROJECT_CFLAGS) $(FUZZ_INCLUDES) $(FUZZ_CFLAGS) -MMD -MP -c -o $@ $<

FUZZ_PLAIN := $(filter-out $(FUZZED_SOURCES) %/main.c %/file_view.c,$(SOURCES)) \
	$(BUILD)/generated/pprof.pb-c.c
$(FUZZ_OUT)/heapwatch.a: $(patsubst %.c,$(FUZZ_OUT)/%.o,$(FUZZ_SUPPORT) $(FUZZED_SOURCES)) \
		$(FUZZ_PLAIN:%.c=$(BUILD)/obj/%.o)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(FUZZ_OUT)/capture: FUZZ_LDFLAGS := -Wl,--wrap=checksum_process
$(FUZZERS:%=$(FUZZ_OUT)/%): $(FUZZ_OUT)/%: $(FUZZ_OUT)/tests/fuzz/%.o $(FUZZ_OUT)/heapwatch.a
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(FUZZ_CFLAGS) -fsanitize=fuzzer $(FUZZ_LDFLAGS) -o $@ $^ $(LIBS)

# Seeds without padding, so that most mutations land on something that is read, and without the
# checkout's path, so that they are the same everywhere.
# $(call fuzz_fixture,NAME,SOURCE,FLAGS)
define fuzz_fixture
FUZZ_FIXTURES += $(FUZZ_OUT)/fixtures/$(1)
$(FUZZ_OUT)/fixtures/$(1): $(2) tests/fuzz/fuzz.mk
	@mkdir -p $$(@D)
	$$(Q)gcc -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro \
		-Wl,-z,max-page-size=16,-z,common-page-size=16 -ffile-prefix-map="$$$$PWD"=. \
		$(3) -o $$@ $$<
endef
$(eval $(call fuzz_fixture,frames.so,$(SYMBOLS_IN)/frames.s,-s -e no_cfi -Xlinker --no-as-needed -lc))
$(eval $(call fuzz_fixture,bare.so,$(SYMBOLS_IN)/bare.s,-s))
$(eval $(call fuzz_fixture,go_table.so,$(SYMBOLS_IN)/go_table.s,-s))
$(eval $(call fuzz_fixture,realigned.so,$(SYMBOLS_IN)/realigned.c,-s -Xlinker --no-eh-frame-hdr))
$(eval $(call fuzz_fixture,debug-frame.so,$(SYMBOLS_IN)/calls.c,-g -fno-asynchronous-unwind-tables))
$(eval $(call fuzz_fixture,classes.so,$(SYMBOLS_IN)/classes.cc,-g1 -gdwarf-4 -gz))
$(eval $(call fuzz_fixture,split4.so,$(SYMBOLS_IN)/scattered.c,-gdwarf-4 -gsplit-dwarf))
$(eval $(call fuzz_fixture,split5.so,$(SYMBOLS_IN)/scattered.c,-gdwarf-5 -gsplit-dwarf))
FUZZ_FIXTURES += $(FUZZ_OUT)/fixtures/split4.dwp
$(FUZZ_OUT)/fixtures/split4.dwp: $(FUZZ_OUT)/fixtures/split4.so
	$(Q)dwp -o $@ $<-scattered.dwo
$(eval $(call fuzz_fixture,allocator.so,tests/fuzz/fixtures/allocator.c,-s -fno-builtin))
$(eval $(call fuzz_fixture,python3.11.so,tests/fuzz/fixtures/interpreter.c,-DMINOR=11))
$(eval $(call fuzz_fixture,python3.12.so,tests/fuzz/fixtures/interpreter.c,-DMINOR=12))

# $(call run_fuzzer,NAME,CORPUS,OPTIONS) prints one line, or the log's end if an input fails.
run_fuzzer = rm -rf $(FUZZ_OUT)/$(1).seeds && mkdir -p $(2) && \
	G_SLICE=always-malloc $(FUZZ_OUT)/$(1) -timeout=20 -artifact_prefix=$(FUZZ_OUT)/$(1).failed- \
		-seed_inputs=@$(FUZZ_OUT)/$(1).seeds/list $(3) $(2) >$(FUZZ_OUT)/$(1).log 2>&1 || \
	{ grep -avE '^\#[0-9]|NEW_FUNC' $(FUZZ_OUT)/$(1).log | tail -n 80; exit 1; }; \
	awk '/INITED/ { seeds = $$4 } /DONE/ { printf "  FUZZ    $(1): %s runs, %s edges (%s from seeds)\n", \
		substr($$1, 2), $$4, seeds }' $(FUZZ_OUT)/$(1).log

.PHONY: fuzz fuzz-check
fuzz: $(FUZZ:%=fuzz-long-%)
fuzz-check: $(FUZZ:%=fuzz-short-%)

fuzz-long-%: $(FUZZ_OUT)/% $(FUZZ_FIXTURES)
	$(Q)$(call run_fuzzer,$*,$<.corpus,-max_total_time=$(FUZZ_SECONDS) -use_value_profile=1)

# Every run tries the same inputs. -use_cmp would bring in addresses, and -reload the clock.
FUZZ_RUNS := 5000
fuzz-short-glibc_heap: FUZZ_RUNS := 1500
fuzz-short-capture fuzz-short-python_heap: FUZZ_RUNS := 500
fuzz-short-split_dwarf: FUZZ_RUNS := 300
fuzz-short-hotspot: FUZZ_RUNS := 2000
fuzz-short-%: $(FUZZ_OUT)/% $(FUZZ_FIXTURES)
	$(Q)rm -rf $<.short && \
		$(call run_fuzzer,$*,$<.short,-seed=1 -use_cmp=0 -reload=0 -runs=$(FUZZ_RUNS))
