# What the reports need generated.
GENERATED := $(BUILD)/generated
PROJECT_CFLAGS += -isystem $(GENERATED)
# Everything that is made from src/report/$(1).c.
made_from = $(BUILD)/obj/src/report/$(1).o $(BUILD)/asan/src/report/$(1).o \
	$(LINT)/src/report/$(1).c.tidy

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: src/report/%.proto | $(BUILD)/packages
	$(call say,PROTO,$<)
	@mkdir -p $(@D)
	$(Q)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(call made_from,pprof): $(GENERATED)/pprof.pb-c.h $(GENERATED)/pprof.pb-c.c
$(BUILD)/heapwatch: $(BUILD)/obj/$(GENERATED)/pprof.pb-c.o
$(BUILD)/asan/heapwatch.a: $(BUILD)/asan/$(GENERATED)/pprof.pb-c.o
