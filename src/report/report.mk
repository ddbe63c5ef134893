# What the reports need generated.
TSC ?= /usr/bin/tsc
GENERATED := $(BUILD)/generated
PROJECT_CFLAGS += -isystem $(GENERATED)
# Everything that is made from src/report/$(1).c.
made_from = $(BUILD)/obj/src/report/$(1).o $(BUILD)/asan/src/report/$(1).o \
	$(LINT)/src/report/$(1).c.tidy

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: src/report/formats/%.proto | $(BUILD)/packages
	$(call say,PROTO,$<)
	@mkdir -p $(@D)
	$(Q)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(call made_from,formats/pprof): $(GENERATED)/pprof.pb-c.h $(GENERATED)/pprof.pb-c.c
$(BUILD)/heapwatch $(BUILD)/obj/heapwatch.a: $(BUILD)/obj/$(GENERATED)/pprof.pb-c.o
$(BUILD)/asan/heapwatch.a: $(BUILD)/asan/$(GENERATED)/pprof.pb-c.o

# The HTML page. Its scripts share one scope, and main.js starts them.
PAGE_SOURCES := $(sort $(wildcard src/report/html/page/*.js))
PAGE_SCRIPT := $(GENERATED)/page.js
PROJECT_CFLAGS += -DPAGE_SCRIPT='"$(PAGE_SCRIPT)"'

$(PAGE_SCRIPT): $(filter-out %/main.js,$(PAGE_SOURCES)) src/report/html/page/main.js
	$(call say,JOIN,$@)
	@mkdir -p $(@D)
	$(Q)cat $^ >$@

$(call made_from,html/html): $(PAGE_SCRIPT) src/report/html/page/body.html src/report/html/page/style.css

quick-lint: $(LINT)/page
$(LINT)/page: $(PAGE_SOURCES) $(addprefix src/report/html/page/,types.d.ts tsconfig.json .clang-format)
	$(call say,TSC,src/report/html/page)
	$(Q)clang-format --dry-run --Werror $(filter %.js %.ts,$^)
	$(Q)$(TSC) --project src/report/html/page
	@mkdir -p $(@D) && touch $@
