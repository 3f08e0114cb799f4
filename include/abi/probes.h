/** @file What the two halves of `--probe` share, and what BPF tells those who place uprobes. */
#pragma once
#include <stdint.h>

enum {
	/** Each has a program of its own: before 5.15 nothing else tells BPF which one was hit. */
	MAX_PROBES = 16,
	MAX_PROBED_PROCESSES = 256,
};

enum probe_kind {
	PROBE_TRACEPOINT,
	PROBE_SYSCALL_ENTER,
	PROBE_SYSCALL_EXIT,
	PROBE_KPROBE,
	PROBE_UPROBE,
	PROBE_USDT,
};

enum news_kind {
	NEWS_FORK,
	NEWS_EXEC,
	NEWS_LIBRARY,
	NEWS_BUSY, /* it hits its probes too often */
};

/** Something has happened in a target that may change which uprobes it needs. */
struct news {
	uint32_t kind, pid;
};
