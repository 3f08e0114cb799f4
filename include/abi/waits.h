/** @file What the two halves of `--off-cpu` share. See docs/waiting.md. */
#pragma once
#include "notes.h"
#include "targets.h"

enum wait_state {
	WAIT_SLEEP,
	WAIT_IO,
	WAIT_RUNNABLE,
};

enum {
	NOTE_WAIT = NOTE_SOURCE + SOURCE_WAIT
};

/** A record's `detail`. Its `period` is the time at which the wait began. */
enum wait_moment {
	WAIT_ENDED,   /* taken in the thread as it comes back; a wait_note has the rest */
	WAIT_BEGAN,   /* taken as it leaves, in case the wait turns out to outlast the window */
	WAIT_GOES_ON, /* seen from outside, in a blocked_thread */
};

/** A thread is blocked until it is woken, and then runnable until it has a CPU. */
enum wait_part {
	PART_BLOCKED,
	PART_RUNNABLE,
	PART_COUNT,
};

struct wait_note {
	struct note head;
	uint32_t state;			 /* while it was blocked */
	uint64_t woken_ns;		 /* the end of the first part */
	uint64_t weights_ns[PART_COUNT]; /* the time that each part stands for; 0 if not chosen */
	uint64_t cpu_delta_ns;		 /* that the thread used since its last such note */
};

/** One for each thread that is followed, by its id in the kernel. */
struct wait_thread {
	uint64_t since_ns; /* 0 while it has a CPU */
	uint64_t woken_ns; /* 0 while it is blocked */
	uint64_t noted_cpu_ns, early_due_ns;
	uint64_t listed_since_ns; /* of the wait whose stack the iterator has given */
	/** In 2^-30 of a period: the waiting left to the next sample, and then to its period's end.
	 */
	struct wait_lottery {
		uint32_t until_sample, after_sample;
	} lotteries[PART_COUNT];
	uint32_t state, cpu;
};

/** What the iterator writes: up to `thread_pointer`, or else to the end of its path. */
struct blocked_thread {
	uint32_t kernel_tid;
	uint8_t is_brief; /* this wait has been listed before */
	uint8_t has_path; /* not if the cgroup is that of the last thread with a stack */
	uint16_t path_size;
	struct wait_note note;
	struct sample_record sample;
	uint64_t thread_pointer;
	struct cold_context cold;
	uint64_t frames[MAX_KERNEL_FRAMES];
	char path[MAX_CGROUP_DEPTH * MAX_CGROUP_NAME];
};

enum {
	BRIEF_LISTING_SIZE = __builtin_offsetof(struct blocked_thread, thread_pointer),
	PATHLESS_LISTING_SIZE = __builtin_offsetof(struct blocked_thread, path),
};
