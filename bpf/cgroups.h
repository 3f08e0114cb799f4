/**
 * @file Name a sample's cgroup. Its path is read here and not from a file system, so it is known
 * after the cgroup has gone, and is the same in every cgroup namespace.
 */
#pragma once
#include "bpf/send.h"

enum {
	MAX_HIERARCHIES = 20,
	MAX_CGROUP_NESTING = 256
};

ABI_INLINE struct cgroup *parent_cgroup(struct cgroup *cgroup)
{
	return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

/** A task's cgroup in the hierarchy with this id, or 0. */
VERIFIED_ONCE uint64_t cgroup_in_hierarchy(uint64_t task_address, uint32_t id)
{
	struct task_struct *task = (void *)task_address;
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct list_head *head = &set->cgrp_links, *entry = BPF_CORE_READ(head, next);
#pragma nounroll
	for (int i = 0; i < MAX_HIERARCHIES && entry != head; i++) {
		struct cgrp_cset_link *link = NULL;
		link = (void *)entry - bpf_core_field_offset(link->cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);
		if (BPF_CORE_READ(cgroup, root, hierarchy_id) == id)
			return (uint64_t)cgroup;
		entry = BPF_CORE_READ(entry, next);
	}
	return 0;
}

ABI_INLINE struct cgroup *v1_cgroup_below_root(uint64_t task, uint32_t hierarchy)
{
	struct cgroup *cgroup = hierarchy ? (void *)cgroup_in_hierarchy(task, hierarchy) : NULL;
	return cgroup && BPF_CORE_READ(cgroup, level) ? cgroup : NULL;
}

/** On a hybrid host, older container runtimes move a process in v1 only. */
VERIFIED_ONCE uint64_t find_naming_cgroup(uint64_t task_address)
{
	struct task_struct *task = (void *)task_address;
	struct cgroup *cgroup = v1_cgroup_below_root(task_address, targeting.systemd_hierarchy);
	if (!cgroup)
		cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	if (!BPF_CORE_READ(cgroup, level))
		cgroup = v1_cgroup_below_root(task_address, targeting.cpu_hierarchy) ?: cgroup;
	return (uint64_t)cgroup;
}

ABI_INLINE uint64_t cgroup_id_of(struct cgroup *cgroup)
{
	uint64_t hierarchy = BPF_CORE_READ(cgroup, root, hierarchy_id);
	return BPF_CORE_READ(cgroup, kn, id) ^ hierarchy << 56;
}

/** `names` has room for MAX_CGROUP_DEPTH. @return how much of that is used now. */
ABI_INLINE uint64_t append_cgroup_name(char *names, uint64_t used, struct cgroup *cgroup)
{
	OPAQUE(used);
	if (used > (MAX_CGROUP_DEPTH - 1) * MAX_CGROUP_NAME)
		return used;
	long size = bpf_probe_read_kernel_str(names + used, MAX_CGROUP_NAME,
					      BPF_CORE_READ(cgroup, kn, name));
	return used + (size > 0 ? size : 0);
}

/** Append the cgroup's name to the note. */
VERIFIED_ONCE int note_name(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	if (scratch)
		scratch->sample.layout = append_cgroup_name(
			(char *)scratch->frames, scratch->sample.layout, (void *)address);
	return 0;
}

/** The cgroup itself, or its ancestor at the deepest level that a note holds. */
VERIFIED_ONCE uint64_t within_depth(uint64_t address)
{
	struct cgroup *cgroup = (void *)address;
#pragma nounroll
	for (int i = 0; i < MAX_CGROUP_NESTING && BPF_CORE_READ(cgroup, level) > MAX_CGROUP_DEPTH;
	     i++)
		cgroup = parent_cgroup(cgroup);
	return (uint64_t)cgroup;
}

VERIFIED_ONCE int send_cgroup_note(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	struct sample_record *note = &scratch->sample;
	struct cgroup *cgroup = (void *)within_depth(address);
#pragma nounroll
	for (int i = 0; i < MAX_CGROUP_DEPTH && BPF_CORE_READ(cgroup, level); i++) {
		note_name((uint64_t)cgroup);
		cgroup = parent_cgroup(cgroup);
	}
	note->user_frames = (note->layout + 7) / 8;
	note->flags = SAMPLE_CGROUP_NOTE;
	int was_sent = send_sample();
	note->layout = note->flags = note->user_frames = 0;
	return was_sent;
}

ABI_INLINE struct ring_targets *ring_targets_of(const struct sample_record *sample)
{
	return array_at(&ring_targets, sample->cpu / CPUS_PER_RING);
}

ABI_INLINE uint64_t note_key(const struct sample_record *sample, uint64_t id)
{
	uint64_t epoch = sample->time_ns >> NOTE_EPOCH_SHIFT << 32 | targeting.generation;
	return abi_mix(abi_mix(1, epoch), id);
}

/** Set the sample's cgroup, and describe it if that is due. @return false if the ring is full. */
VERIFIED_ONCE int describe_cgroup(void)
{
	struct scratch *scratch = scratch_get();
	struct ring_targets *ring = scratch ? ring_targets_of(&scratch->sample) : NULL;
	if (!ring)
		return false;
	struct cgroup *cgroup = (void *)find_naming_cgroup(bpf_get_current_task());
	scratch->sample.cgroup_id = cgroup_id_of(cgroup);
	uint64_t key = note_key(&scratch->sample, scratch->sample.cgroup_id);
	uint32_t *noted = &ring->noted[key % NOTED_SLOTS];
	if (*noted != key >> 32 && !send_cgroup_note((uint64_t)cgroup))
		return false;
	*noted = key >> 32;
	return true;
}

/** As describe_cgroup(), from a cache where it can. */
ABI_INLINE bool identify_cgroup(struct sample_record *sample, struct ring_targets *ring)
{
	if (!targeting.systemd_hierarchy && !targeting.cpu_hierarchy) {
		sample->cgroup_id = bpf_get_current_cgroup_id();
		uint64_t key = note_key(sample, sample->cgroup_id);
		return ring->noted[key % NOTED_SLOTS] == key >> 32 || describe_cgroup();
	}
	/* A set's address alone would not do, as the next container's may be the same. */
	struct task_struct *task = current_task();
	uint64_t key = note_key(sample, (uint64_t)BPF_CORE_READ(task, cgroups));
	key = abi_mix(key, space_key_of(task, sample->pid));
	struct placement *known =
		&ring->placements[(bpf_get_current_pid_tgid() >> 32) % PLACEMENT_SLOTS];
	sample->cgroup_id = *(volatile uint64_t *)&known->cgroup_id;
	if ((known->check ^ sample->cgroup_id) == key)
		return true;
	if (!describe_cgroup())
		return false;
	*known = (struct placement){ key ^ sample->cgroup_id, sample->cgroup_id };
	return true;
}
