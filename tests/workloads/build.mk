# Programs with known call chains, for the end-to-end tests. Every tests/workloads/NAME.c becomes
# $(WORKLOAD_DIR)/NAME; other folders add to the target `workloads`.
WORKLOAD_DIR := $(BUILD)/workloads
WORKLOAD_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) -O2 -g -fomit-frame-pointer -pthread
WORKLOAD_HEADERS := tests/workloads/workload.h tests/workloads/assembly.inc
# Binding at start-up keeps the loader out of the call chains.
BUILD_WORKLOAD = mkdir -p $(@D) && $(WORKLOAD_CC) -Wl,-z,now -o $@ $(filter %.c %.S,$^) $(WORKLOAD_FLAGS)

.PHONY: workloads
workloads: $(patsubst tests/workloads/%.c,$(WORKLOAD_DIR)/%,$(wildcard tests/workloads/*.c))

$(WORKLOAD_DIR)/%: tests/workloads/%.c $(WORKLOAD_HEADERS)
	$(BUILD_WORKLOAD)

$(WORKLOAD_DIR)/frames: tests/workloads/frames_$(MACHINE).S
$(WORKLOAD_DIR)/signals: tests/workloads/signals.S
$(WORKLOAD_DIR)/libc_calls $(WORKLOAD_DIR)/stepped: WORKLOAD_FLAGS := -fno-builtin -Wl,-z,lazy
$(WORKLOAD_DIR)/heap: WORKLOAD_FLAGS := -fno-builtin
$(WORKLOAD_DIR)/crypto: WORKLOAD_FLAGS := -l:libcrypto.a -Wl,--gc-sections

# $(call workload_variant,NAME,SOURCES,FLAGS)
define workload_variant
workloads: $(WORKLOAD_DIR)/$(1)
$(WORKLOAD_DIR)/$(1): WORKLOAD_FLAGS = $(3)
$(WORKLOAD_DIR)/$(1): $(addprefix tests/workloads/,$(2)) $(WORKLOAD_HEADERS)
	$$(BUILD_WORKLOAD)
endef
add_workload = $(eval $(call workload_variant,$(1),$(2),$(3)))

# musl-gcc cannot cross-compile, so name musl's files as it would.
MUSL_LIB = $(SYSROOT)/usr/lib/$(MACHINE)-linux-musl
MUSL_FLAGS = -static -nostdinc -isystem $(SYSROOT)/usr/include/$(MACHINE)-linux-musl -nostdlib \
	$(addprefix $(MUSL_LIB)/,crt1.o crti.o libc.a) -lgcc $(MUSL_LIB)/libc.a $(MUSL_LIB)/crtn.o

$(call add_workload,split-static,split.c,-static)
$(call add_workload,stepped-static,stepped.c,-static)
$(call add_workload,split-musl,split.c,$$(MUSL_FLAGS))
$(call add_workload,libc_calls-musl,libc_calls.c,$$(MUSL_FLAGS))
$(call add_workload,heap-musl,heap.c,-fno-builtin $$(MUSL_FLAGS))
$(call add_workload,heap-like-go,heap.c,-fno-builtin -DLOOKS_LIKE_GO)
$(call add_workload,allocator.so,parts/allocator.c,-shared -fPIC -fno-builtin)
$(call add_workload,split-no-pie,split.c,-no-pie)
$(call add_workload,split-bare-start,split.c parts/bare_start.S,-nostartfiles)
$(call add_workload,split-debug-frame,split.c,-fno-asynchronous-unwind-tables -fno-unwind-tables)
$(call add_workload,split-no-header,split.c,-Xlinker --no-eh-frame-hdr)
$(call add_workload,first-plugin.so,parts/plugin.c,-shared -fPIC)
$(call add_workload,other-plugin.so,parts/plugin.c,-shared -fPIC -DWORK=other_work -DFRAME_BYTES=2000)
$(call add_workload,many-functions,parts/generated.c parts/generated.S,-g0 -DFUNCTIONS=600000 -DFRAME_SIZES=8)
$(call add_workload,many-frame-sizes,parts/generated.c parts/generated.S,-g0 -DFUNCTIONS=20000 -DFRAME_SIZES=20000)

ifeq ($(MACHINE),x86_64)
$(call add_workload,plt-forms,parts/plt_forms.c parts/plt_forms_x86_64.S)
else
$(call add_workload,split-signed,split.c,-mbranch-protection=standard)
$(call add_workload,frames-signed,frames.c frames_aarch64.S,-mbranch-protection=standard)
$(call add_workload,signals-signed,signals.c signals.S,-mbranch-protection=standard)
endif

include tests/workloads/traces/rules.mk

# The distribution's Go, if it is installed.
WORKLOAD_GO ?= $(lastword go $(sort $(wildcard /usr/lib/go-1*/bin/go)))
workloads: $(WORKLOAD_DIR)/go-library
$(WORKLOAD_DIR)/go-library: $(wildcard tests/workloads/go/*.* tests/workloads/go/host/*)
	CC='$(CC)' GOARCH=$(DEBIAN_ARCH) tests/workloads/go/build.sh $(WORKLOAD_GO) $(@D)

$(call add_workload,python/library.so,python/library.c,-shared -fPIC)
$(call add_workload,python/embedder,python/embedder.c,-ldl)
workloads: $(WORKLOAD_DIR)/python/chains.py
$(WORKLOAD_DIR)/python/%.py: tests/workloads/python/%.py
	install -D -m 644 $< $@
include tests/workloads/java/rules.mk

# On aarch64 its literal would otherwise share a page with the code that reads it.
$(WORKLOAD_DIR)/data: WORKLOAD_FLAGS += -Wl,-z,separate-code
