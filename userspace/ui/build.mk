# The assembler embeds the page, so the compiler's list of dependencies lacks it.
$(BUILD)/obj/userspace/ui/page.o $(BUILD)/sanitized/userspace/ui/page.o: $(wildcard userspace/ui/page/*)

BENCHES += viewer
.PHONY: bench-viewer
bench-viewer: $(BUILD)/wick $(BUILD)/bench/busy_host
	$(RUN_BENCH) tests/bench/viewer.py $(BENCH_ARGS)

$(BUILD)/bench/busy_host: $(BUILD)/obj/tests/bench/store/busy_host.o \
		$(filter $(addprefix $(BUILD)/obj/,base/% userspace/profile/% userspace/formats/%),$(OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WICK_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
