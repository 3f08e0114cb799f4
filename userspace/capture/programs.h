/** @file The loaded BPF programs, and the memory that they share with user space. */
#pragma once
#include "abi/records.h"
#include "userspace/capture/config.h"
#include "userspace/labels/labeler.h"
#include "userspace/unwind/tables.h"

struct programs {
	struct sampler_bpf *skeleton;
	int cgroup_fd;
	struct tables tables;
	struct shared_targets targets;
	int briefings_fd;
	volatile uint8_t *briefing_filter;
	volatile struct cpu_counters *counters; /* one for each possible CPU */
	uint64_t *target_pids;
	size_t cpu_count, pid_words, ring_size, ring_count;
	int64_t clock_offset_ns; /* the kernel's monotonic clock minus ours, in a time namespace */
	bool can_name_addresses;
};

/** `cpu_count` is one past the highest possible CPU. Call programs_drop() even after a failure. */
int programs_load(struct programs *programs, const struct capture_config *config,
		  const struct budget *budget, size_t cpu_count, struct wick_error *err);
void programs_drop(struct programs *programs);
/** Make ring `index` and hand it to BPF. @return a descriptor, which the caller closes. */
int programs_open_ring(struct programs *programs, uint32_t index, struct wick_error *err);
/** The time on BPF's clock. */
int64_t programs_now_ns(const struct programs *programs);
int programs_sampler_fd(const struct programs *programs);
/** "name+0x10/0x80 [module]", valid until the next call. Only with `can_name_addresses`. */
const char *programs_name_address(struct programs *programs, uint64_t address);
