/** @file What BPF sends to user space, and the settings that it is given. */
#pragma once
#include "unwind.h"

enum {
	MAX_KERNEL_FRAMES = 127,
	THREAD_NAME_SIZE = 16,
	CPUS_PER_RING = 16,
	STACK_PIECE_SIZE = 4096,
	MAX_STACK_COPY = 256 << 10,
	MAX_STACK_PIECES = 62,
	YOUNG_PROCESS_NS = 1000000000,
	KERNEL_NAME_SIZE = 640, /* symbol, offset, size and module */
};

/** What took a sample. */
enum source_id {
	SOURCE_EVENT, /* the sampler's perf event */
	SOURCE_PROBE,
	SOURCE_ALLOC,
	SOURCE_WAIT,
	SOURCE_COUNT,
};

enum {
	/** Scratches for each CPU, of a source whose programs can be preempted or interrupted. */
	SCRATCH_POOL = 4
};

enum sample_flag {
	SAMPLE_IN_EXEC = 1,
	/** The agent was woken because this sample's files may not be there at the next drain. */
	SAMPLE_FIRST_SIGHT = 2,
	/** The stack goes on past what was copied. */
	SAMPLE_COPY_CUT = 4,
	/** Records with SAMPLE_NOTES have gone ahead of it. */
	SAMPLE_HAS_NOTES = 8,
	/** Only inside BPF: some of those did not fit in the ring. */
	SAMPLE_NOTES_LOST = 16,
	/** No sample: a source's word to its own half in user space, laid out as it likes. */
	SAMPLE_MESSAGE = 32,
	/** No sample: `layout` bytes of notes follow, for the next one of this CPU and source. */
	SAMPLE_NOTES = 64,
	/** No sample: `layout` bytes follow, the names in its cgroup's path, leaf first, with NULs.
	 */
	SAMPLE_CGROUP_NOTE = 128,
};

/**
 * Followed by the kernel's frames and the user's, each leaf first, as 64-bit addresses. User
 * callers are at their return address minus one. With END_COLD a `struct cold_context` comes next.
 */
struct sample_record {
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	uint64_t period;  /* with a further source, a value of its own */
	uint64_t cgroup_id;
	uint64_t space_key;  /* differs for every process and every exec */
	uint64_t generation; /* of the spans that BPF used */
	uint32_t pid, tid;   /* in the agent's namespace; 0 outside it */
	uint32_t layout;     /* see image_layout() */
	uint16_t cpu;
	uint16_t user_frames;
	uint8_t kernel_frames;
	uint8_t end;
	uint8_t flags;
	uint8_t source;	 /* an enum source_id */
	uint16_t detail; /* the source's own */
	uint8_t slot;	 /* of the scratch */
	uint8_t unused;
	char thread_name[THREAD_NAME_SIZE];
};
_Static_assert(sizeof(struct sample_record) == 80, "no hidden padding");

/** Followed by `pieces_size` bytes of stack pieces. */
struct cold_context {
	struct unwind_state state; /* of the first frame that is not in the record */
	uint64_t program_key;	   /* 0 once the process has spans */
	uint32_t mount_namespace;
	uint32_t pieces_size;
};

/** Followed by `size` bytes, a multiple of 8. */
struct stack_piece {
	uint64_t address;
	uint64_t size;
};

/** Tells program images apart by two values that /proc/PID/stat shows too. */
ABI_INLINE uint32_t image_layout(uint64_t start_stack, uint64_t end_code)
{
	return (uint32_t)((start_stack ^ end_code << 20) * 0x9e3779b97f4a7c15ULL >> 32);
}

/** One for each CPU and source, a cache line apart. */
struct cpu_counters {
	uint64_t ring_full;
	/** Of every run of the sampler, and of missed ticks that would have been left out anyway.
	 */
	uint64_t period_sum;
	uint64_t next_tick_ns; /* or 0 */
	uint64_t busy;	       /* samples that found no free scratch */
	uint64_t unused[4];
};

/** Fixed before loading, so the verifier drops what is switched off. */
struct sampler_settings {
	uint64_t code_mask;
	uint64_t clock_period_ns; /* 0 for other events */
	uint32_t cell_mask, bucket_mask;
	uint32_t ring_size, ring_count;
	int32_t target_cgroup_fd; /* or -1 */
	uint32_t has_target_pids;
	uint32_t has_data;
	uint32_t reads_traces;
	uint32_t source; /* each has an instance of the programs to itself */
	uint32_t has_scratch_pool;
	uint64_t has_uprobes;
};

/** The argument of the system call during which calibrate() looks for the caller's registers. */
#define CALIBRATION_ARG0 10 /* BPF_PROG_TEST_RUN */
