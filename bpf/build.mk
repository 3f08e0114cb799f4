# The BPF object is embedded as a skeleton. It needs the kernel's user headers only for constants,
# which are the same on both machines, and no BTF.
BPF_CPPFLAGS := -target bpf -std=gnu11 -ffreestanding -DWICK_MACHINE_$(MACHINE) -I. -Iinclude \
	-idirafter /usr/include/$(HOST_MACHINE)-linux-gnu
BPF_CFLAGS := -O2 -g -mcpu=v2 -Wall -Wextra -Wno-unused-parameter $(WERROR) \
	-ffile-prefix-map=$(CURDIR)=.
SKELETON := $(BUILD)/sampler.skel.h
LIBS += $(call static_if_present,bpf)

$(BUILD)/obj/bpf/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h bpf/*/*.h include/abi/*.h include/abi/*/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CPPFLAGS) $(BPF_CFLAGS) -c -o $@ $<

# Linking drops the DWARF.
$(SKELETON): $(BUILD)/obj/bpf/sampler.bpf.o
	$(BPFTOOL) gen object $(BUILD)/obj/bpf/sampler.o $^
	$(BPFTOOL) gen skeleton $(BUILD)/obj/bpf/sampler.o name sampler_bpf >$@

SKELETON_USERS := userspace/capture/programs.c $(wildcard userspace/capture/sources/*.c)
$(foreach dir,obj sanitized,$(SKELETON_USERS:%.c=$(BUILD)/$(dir)/%.o)): $(SKELETON)
