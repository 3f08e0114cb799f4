# The stepper runs a program one instruction at a time and checks wick's unwinder at each.
workloads: $(BUILD)/workloads/stepper

$(BUILD)/workloads/stepper: $(BUILD)/obj/tests/stepper/stepper.o \
		$(filter $(addprefix $(BUILD)/obj/,base/% symbolizer/elf/go_table.o symbolizer/region.o \
			userspace/process/% userspace/unwind/%),$(OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WICK_LDFLAGS) -o $@ $^

-include $(BUILD)/obj/tests/stepper/stepper.d
