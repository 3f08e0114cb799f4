/** @file Tell the thread that places a source's uprobes of new processes, programs and libraries.
 */
#pragma once
#include "abi/probes.h"
#include "bpf/sources/source.h"

ABI_INLINE int send_news(void *ring, enum news_kind kind, uint32_t pid)
{
	/* If the ring is full, its reader sees that and looks at every target. */
	bpf_ringbuf_output(ring, &(struct news){ kind, pid }, sizeof(struct news), 0);
	return 0;
}

ABI_INLINE int tell_of_fork(void *ring, struct task_struct *parent, struct task_struct *child)
{
	/* Uprobes are in an address space, so a thread or a child of vfork has its parent's. */
	if (BPF_CORE_READ(parent, mm) == BPF_CORE_READ(child, mm) || !is_target(current_ids().pid))
		return 0;
	return send_news(ring, NEWS_FORK, visible_id(child));
}

ABI_INLINE int tell_of_current(void *ring, enum news_kind kind)
{
	uint32_t pid = current_ids().pid;
	return is_target(pid) ? send_news(ring, kind, pid) : 0;
}

/** The loader's program is a uprobe on the function that it calls for debuggers. */
#define NEWS_PROGRAMS(source)                                                                      \
	struct ring_map source##_news SEC(".maps");                                                \
	SEC("raw_tp/sched_process_fork")                                                           \
	int source##_on_fork(struct bpf_raw_tracepoint_args *context)                              \
	{                                                                                          \
		return tell_of_fork(&source##_news, (void *)context->args[0],                      \
				    (void *)context->args[1]);                                     \
	}                                                                                          \
	SEC("raw_tp/sched_process_exec") int source##_on_exec(void *context)                       \
	{                                                                                          \
		return tell_of_current(&source##_news, NEWS_EXEC);                                 \
	}                                                                                          \
	SEC("uprobe") int source##_on_library(void *context)                                       \
	{                                                                                          \
		return tell_of_current(&source##_news, NEWS_LIBRARY);                              \
	}
