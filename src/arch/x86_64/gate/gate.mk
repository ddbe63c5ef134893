# The code that --inject copies into a target, as a list of bytes. CFLAGS does not apply to it.
GATE_BYTES := $(BUILD)/bpf/gate_inside.inc
GATE_DIR := src/arch/x86_64/gate/inside
GATE_INSIDE := $(addprefix $(GATE_DIR)/,entry.S inside.c)
# BPF takes the program's rbx from the register, so the gate leaves it alone.
GATE_CFLAGS := -std=gnu11 -O2 $(WARNINGS) $(INCLUDES) -ffreestanding -fpie -nostdlib -static \
	-mgeneral-regs-only -fno-stack-protector -fno-jump-tables -fcf-protection=none \
	-ffixed-rbx -fno-asynchronous-unwind-tables \
	-Wl,-T,$(GATE_DIR)/link.ld,--oformat=binary,--build-id=none

$(GATE_BYTES): $(wildcard $(GATE_DIR)/* include/heapwatch/*.h) src/gate/layout.h \
		src/arch/x86_64/gate/gate.mk
	$(call say,GATE,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(GATE_CFLAGS) -o $(@:.inc=.bin) $(GATE_INSIDE)
	$(Q)od -An -v -tu1 $(@:.inc=.bin) | sed -E 's/[0-9]+/&,/g' >$@

$(addprefix $(BUILD)/,obj/src/gate/code.o asan/src/gate/code.o lint/src/gate/code.c.tidy): \
	$(GATE_BYTES)
