# make          builds build/heapwatch
# make demo     installs missing Debian packages, builds, and finds the leak in an example
# make check    installs and builds likewise, then runs the tests and the quick linters
# make bench    measures what heapwatch costs
# Everything is written under build/. V=1 shows the commands. docs/development.md has the rest.
VERSION := 0.1.0
BUILD := build
ARCH := x86_64

CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
# Debian's own, whatever else is on PATH.
PYTHON ?= /usr/bin/python3 -B
RUSTC ?= /usr/bin/rustc
CFLAGS ?= -O2 -g
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-7s %s\n' $(1) $(2))
# Targets that install packages go on in a second make, which sees what they installed.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

PACKAGES := glib-2.0 libbpf libdw libelf jansson liblzma zlib ncursesw libprotobuf-c sqlite3 sysprof-capture-4 \
	libdeflate libmicrohttpd libsystemd libzstd
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
# A folder under arch/$(ARCH) is that machine's part of the folder of the same name.
SHARED_INCLUDES := -Iinclude -Iinclude/arch/$(ARCH)
INCLUDES := -Isrc -Isrc/arch/$(ARCH) $(SHARED_INCLUDES)
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -DHEAPWATCH_VERSION='"$(VERSION)"' -pthread $(WARNINGS) \
	$(INCLUDES) -isystem $(BUILD)/bpf \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lZydis -liberty -lm -pthread
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall -Wextra $(if $(WERROR),-Werror) \
	-D__TARGET_ARCH_x86 $(SHARED_INCLUDES) -Ibpf -Ibpf/arch/$(ARCH) -Ivmlinux/$(ARCH) \
	-idirafter /usr/include/$(ARCH)-linux-gnu
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# The gate's inside runs in the target, and gate.mk builds it.
SOURCES := $(sort $(shell find src/* -name '*.c' ! -path '*/inside/*' \
	\( ! -path 'src/arch/*' -o -path 'src/arch/$(ARCH)/*' \)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/*.bpf.c))
SKELETONS := $(BPF_OBJECTS:.bpf.o=.skel.h)

.DELETE_ON_ERROR:
.PHONY: all check in-background clean

all: $(BUILD)/heapwatch

$(BUILD)/heapwatch: $(OBJECTS)
	$(call say,LINK,$@)
	$(if $(WERROR),,@rm -f $(BUILD)/werror)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -S -o - $< | scripts/check-bpf-stacks
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

# The linker drops the DWARF and keeps the BTF.
$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL,$@)
	$(Q)$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	$(Q)$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $*_bpf >$@

# The compiler's own lists of dependencies leave out generated headers.
SKELETON_USERS := $(shell grep -l '\.skel\.h' $(SOURCES)) $(filter src/collect/%,$(SOURCES))
$(SKELETON_USERS:%.c=$(BUILD)/obj/%.o) $(SKELETON_USERS:%.c=$(BUILD)/asan/%.o): $(SKELETONS)

$(OBJECTS) $(BPF_OBJECTS): $(if $(WERROR),$(BUILD)/werror) | $(BUILD)/packages

# Makes WERROR=1 compile again what was compiled without it.
$(BUILD)/werror:
	@mkdir -p $(@D) && touch $@

$(BUILD)/packages: scripts/packages.txt
	$(if $(SKIP_PACKAGE_CHECK),,$(Q)scripts/packages.sh require build)
	@mkdir -p $(@D) && touch $@

check:
	$(Q)scripts/packages.sh install build check
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) WERROR=1 all workloads
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) WERROR=1 --keep-going --output-sync e2e in-background \
		E2E='-n 4 --dist loadfile -m "not vm_only and not last and not versions"'
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) WERROR=1 e2e E2E='-m "last and not vm_only and not versions"'

# The end-to-end tests wait half of the time, so four run at once, and the rest takes the time that they leave.
in-background:
	$(Q)nice -n 19 $(MAKE) $(SUBMAKE_FLAGS) quick-lint unit

clean:
	rm -rf $(BUILD)

include tests/unit/unit.mk tests/workloads/workloads.mk tests/e2e/e2e.mk tests/fuzz/fuzz.mk
include tests/sanitizers/sanitizers.mk
include tests/bench/bench.mk examples/demo.mk scripts/lint.mk
include $(wildcard src/*/*.mk src/arch/$(ARCH)/*/*.mk)
include $(wildcard tests/vm/*.mk packaging/*.mk)
-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
