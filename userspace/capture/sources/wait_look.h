/** @file The threads that are waiting now, and their stacks, read from outside. */
#pragma once
#include "abi/waits.h"
#include "userspace/capture/sample_ring.h"
#include "userspace/process/target_memory.h"

/** Run BPF's iterator, and visit what it lists. @return 0 or a negative errno. */
int wait_look_run(int link_fd, void (*visit)(const struct blocked_thread *thread, void *context),
		  void *context);

/** A record as it would lie in the ring. */
union listed_record {
	struct sample_record record;
	uint8_t bytes[sizeof(struct blocked_thread)];
};

/** A record with SAMPLE_CGROUP_NOTE, for a thread that has a path. */
void listed_cgroup(const struct blocked_thread *thread, union listed_record *out);
/** The thread's sample. If that is cold, its stack is still to be read. */
void listed_sample(const struct blocked_thread *thread, union listed_record *out);

struct outside_stack {
	struct target_memory
		memory; /* of the last thread's process, as the next is often its too */
	uint8_t *buffer;
};
#define OUTSIDE_STACK_INIT ((struct outside_stack){ .memory.fd = -1 })

/** @return pieces as a cold sample has them, valid until the next call. */
struct reader outside_stack_read(struct outside_stack *stack, const struct blocked_thread *thread);
void outside_stack_drop(struct outside_stack *stack);
