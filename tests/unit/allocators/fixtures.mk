# Programs and libraries for the allocator tests, in build/fixtures/allocators/.
ALLOCATOR_FIXTURES := $(BUILD)/fixtures/allocators
ALLOCATOR_PROGRAMS := tests/unit/allocators/programs
CALLS_FLAGS := -O2 -fno-builtin -D_GNU_SOURCE -Wall -Wextra $(if $(WERROR),-Werror)

$(BUILD)/asan/tests/unit/allocators/% $(BUILD)/lint/tests/unit/allocators/%: \
	PROJECT_CFLAGS += -DFIXTURES='"$(ALLOCATOR_FIXTURES)/"'

# $(call calls_program,NAME,COMPILER,OBJECTS,LIBRARIES) makes calls.c into one allocator's program.
define calls_program
ALLOCATOR_FILES += $(ALLOCATOR_FIXTURES)/$(1)
$(ALLOCATOR_FIXTURES)/$(1): $(3:%=$(ALLOCATOR_FIXTURES)/%.o)
	$$(call say,LINK,$$@)
	$$(Q)$(2) -o $$@ $$^ -Wl,-z,now,--no-as-needed $(4)
endef

CXX_CALLS := calls operators throwing
$(eval $(call calls_program,glibc,$(CXX),$(CXX_CALLS)))
$(eval $(call calls_program,glibc-static,$(CXX) -static,$(CXX_CALLS)))
$(eval $(call calls_program,glibc-static-pie,$(CXX) -static-pie,$(CXX_CALLS)))
$(eval $(call calls_program,musl,musl-gcc,calls-musl))
$(eval $(call calls_program,musl-static,musl-gcc -static,calls-musl))
$(eval $(call calls_program,jemalloc,$(CXX),$(CXX_CALLS) jemalloc,-ljemalloc))
$(eval $(call calls_program,jemalloc-static,$(CXX),$(CXX_CALLS) jemalloc,-l:libjemalloc_pic.a))
$(eval $(call calls_program,tcmalloc,$(CXX),$(CXX_CALLS),-ltcmalloc))
$(eval $(call calls_program,tcmalloc-minimal,$(CXX),$(CXX_CALLS),-ltcmalloc_minimal))
$(eval $(call calls_program,tcmalloc-static,$(CXX) -no-pie,$(CXX_CALLS),-l:libtcmalloc_minimal.a))
$(eval $(call calls_program,mimalloc,$(CXX),calls operators mimalloc,-lmimalloc))

$(ALLOCATOR_FIXTURES)/%.o: $(ALLOCATOR_PROGRAMS)/%.c $(ALLOCATOR_PROGRAMS)/calls.h
	@mkdir -p $(@D)
	$(Q)$(CC) $(CALLS_FLAGS) -c -o $@ $<

$(ALLOCATOR_FIXTURES)/%.o: $(ALLOCATOR_PROGRAMS)/%.cc $(ALLOCATOR_PROGRAMS)/calls.h
	@mkdir -p $(@D)
	$(Q)$(CXX) -std=gnu++17 $(CALLS_FLAGS) -c -o $@ $<

$(ALLOCATOR_FIXTURES)/calls-musl.o: $(ALLOCATOR_PROGRAMS)/calls.c $(ALLOCATOR_PROGRAMS)/calls.h
	@mkdir -p $(@D)
	$(Q)musl-gcc $(CALLS_FLAGS) -c -o $@ $<

$(ALLOCATOR_FIXTURES)/stripped: $(ALLOCATOR_FIXTURES)/glibc-static-pie
	$(Q)objcopy --strip-all $< $@

$(ALLOCATOR_FIXTURES)/stripped-with-debug: $(ALLOCATOR_FIXTURES)/glibc-static-pie
	$(Q)objcopy --only-keep-debug $< $@.debug
	$(Q)objcopy --strip-all --add-gnu-debuglink=$@.debug $< $@

$(ALLOCATOR_FIXTURES)/go-like: $(ALLOCATOR_FIXTURES)/stripped
	$(Q)objcopy --add-section .go.buildinfo=$(ALLOCATOR_PROGRAMS)/calls.h $< $@

ifneq ($(filter tests/unit/allocators/%,$(UNIT_SOURCES)),)
unit: | $(ALLOCATOR_FILES) $(addprefix $(ALLOCATOR_FIXTURES)/,stripped stripped-with-debug go-like)
endif
