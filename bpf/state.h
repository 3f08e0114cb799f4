/** @file The sampler's settings and maps. User space sizes the maps before it loads them. */
#pragma once
#include "abi/glue.h"
#include "abi/runtimes/go.h"
#include "abi/runtimes/v8.h"
#include "abi/targets.h"
#include "bpf/kernel.h"

const volatile struct sampler_settings settings = { .target_cgroup_fd = -1 };

/** Filled in by calibrate(). */
struct {
	uint64_t now_ns;	   /* older processes are known from /proc only */
	uint32_t user_regs_offset; /* from the bottom of a kernel stack */
	uint32_t pid_level;
	struct pid_namespace *pid_namespace;
	struct kernfs_node *target_cgroup;
	struct files_struct *agent_files;
	uint32_t target_hierarchy;
} host;

/** See tables_oldest(). Written by user space. */
volatile uint64_t oldest_position;
volatile struct target_control targeting;
volatile uint32_t sources_are_on;

#define SHARED_ARRAY(name, value_type)                                                             \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(map_flags, BPF_F_MMAPABLE);                                                 \
		__uint(max_entries, 1);                                                            \
		__uint(key_size, sizeof(uint32_t));                                                \
		__uint(value_size, sizeof(value_type));                                            \
	} name SEC(".maps")

SHARED_ARRAY(cells, union cell);
SHARED_ARRAY(buckets, struct bucket);
SHARED_ARRAY(counters, struct cpu_counters);
SHARED_ARRAY(ring_targets, struct ring_targets);
SHARED_ARRAY(target_pids, uint64_t); /* one bit for each */

/** Adding a ring to `rings` waits for an RCU grace period, which a small host is spared. */
struct ring_map {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} first_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__array(values, struct ring_map);
} rings SEC(".maps");

enum {
	RULE_CACHE_BITS = 9
};

struct stack_memory {
	uint64_t start, size;
	uint8_t bytes[STACK_PIECE_SIZE];
};

/**
 * One for each CPU and source; the kernel never runs two perf_event programs at once. The verifier
 * does not follow values through a map, so loops that keep their state here are cheap to verify.
 */
struct scratch {
	struct cold_context cold;
	uint64_t spans; /* position of the address space's table */
	uint64_t uprobe_page;
	union cell found;
	struct glue_filter glue;
	struct stack_range {
		uint64_t start, end;
	} to_copy[2];
	uint64_t copy_offset, ring_used, wake;
	uint64_t go_keys[GO_MAX_LABELS], go_key_count;
	struct v8_walk v8;
	struct sample_record sample;
	uint64_t frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES];
	struct stack_memory stack;
	struct cached_rule {
		uint64_t address, generation;
		struct rule rule;
	} rule_cache[1 << RULE_CACHE_BITS] __attribute__((aligned(32)));
};
_Static_assert(sizeof(struct scratch) <= 32 << 10, "the limit for a per-CPU value");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

ABI_INLINE void *array_at(void *array, uint32_t index)
{
	return bpf_map_lookup_elem(array, &index);
}

/** Differs for every process and every exec. */
ABI_INLINE uint64_t space_key_of(struct task_struct *task, uint32_t pid)
{
	uint64_t key = abi_mix(pid, BPF_CORE_READ(task, group_leader, start_time));
	return abi_mix(key, BPF_CORE_READ(task, self_exec_id)) | KEY_ADDRESS_SPACE;
}

/** Who holds each scratch of a CPU's pool. */
struct scratch_claims {
	uint32_t owners[SCRATCH_POOL], contenders[SCRATCH_POOL];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scratch_claims));
} scratch_claims SEC(".maps");

ABI_INLINE uint32_t scratch_owner(void)
{
	return (uint32_t)bpf_get_current_pid_tgid() + 1;
}

/** @return SCRATCH_POOL if the current task holds none. */
VERIFIED_ONCE uint32_t find_scratch_slot(void)
{
	const struct scratch_claims *claims = array_at(&scratch_claims, 0);
	uint32_t owner = scratch_owner();
	for (uint32_t slot = 0; claims && slot < SCRATCH_POOL; slot++)
		if (claims->owners[slot] == owner)
			return slot;
	return SCRATCH_POOL;
}

/** The index into any per-CPU array that holds the state of a sample. */
ABI_INLINE uint32_t scratch_slot(void)
{
	return settings.has_scratch_pool ? find_scratch_slot() : 0;
}

ABI_INLINE struct scratch *scratch_get(void)
{
	return array_at(&scratches, scratch_slot());
}
