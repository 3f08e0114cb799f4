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
	volatile uint32_t *receipts;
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

/** Called between opening and loading, perhaps several times. @return 0 or a negative errno. */
typedef int instance_setup(struct sampler_bpf *skeleton, const struct capture_config *config,
			   void *context);
/** Load one instance of the skeleton. The caller destroys `*skeleton`, even after a failure. */
int programs_load_instance(struct sampler_bpf **skeleton, const struct capture_config *config,
			   instance_setup *set_up, void *context, struct wick_error *err);

struct bpf_map;
/** Map a SHARED_ARRAY into memory. @return it, or NULL with errno set. */
void *share_array(const struct bpf_map *map);
/** NULL is fine. */
void unshare_array(const volatile void *memory, const struct bpf_map *map);
