/** @file Note the size of the current process's perf map. */
#pragma once
#include "abi/runtimes/jit.h"
#include "bpf/runtimes/briefings.h"

VERIFIED_ONCE int note_jit(void)
{
	struct scratch *scratch = scratch_get();
	struct jit_map_size *note = note_begin();
	const struct jit_briefing *briefing =
		scratch ? briefing_of(scratch->sample.space_key, RUNTIME_JIT) : NULL;
	if (!briefing || !note)
		return 0;
	struct files_struct *agent_files = host.agent_files;
	struct file **files = BPF_CORE_READ(agent_files, fdt, fd), *map;
	bpf_probe_read_kernel(&map, sizeof(map), &files[briefing->fd]);
	note->version = briefing->version;
	note->size = BPF_CORE_READ(map, f_inode, i_size);
	return note_end(NOTE_JIT_MAP_SIZE, sizeof(*note));
}
