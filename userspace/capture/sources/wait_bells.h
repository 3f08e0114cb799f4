/** @file The perf event on each CPU by which BPF makes that CPU interrupt itself. */
#pragma once
#include "base/error.h"
#include "base/vec.h"

struct wait_bells {
	int map_fd;	     /* borrowed */
	VEC(void *) buffers; /* by CPU, or NULL; each keeps its event open */
};

/** Give a CPU a new one. @return 0, also if it is offline; or a negative errno. */
int wait_bells_hang(struct wait_bells *bells, uint32_t cpu, struct wick_error *err);
void wait_bells_drop(struct wait_bells *bells);
