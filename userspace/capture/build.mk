# The machine's system calls by name, from its own headers.
$(BUILD)/syscall_names.h:
	@mkdir -p $(@D)
	echo '#include <sys/syscall.h>' | $(CC) $(CPPFLAGS) -dM -E - | \
		sed -n 's/^.define SYS_\([a-z0-9_]*\) .*/{ "\1", SYS_\1 },/p' | LC_ALL=C sort >$@

$(foreach dir,obj sanitized,$(BUILD)/$(dir)/userspace/capture/sources/probe_spec.o): $(BUILD)/syscall_names.h
$(BUILD)/lint/userspace/capture/sources/probe_spec.c.ok: $(BUILD)/syscall_names.h
