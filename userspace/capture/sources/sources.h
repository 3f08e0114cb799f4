/** @file The further sources of one capture. */
#pragma once
#include "userspace/capture/sources/source.h"

/** All zeros is none. */
struct sources {
	struct source *by_id[SOURCE_COUNT];
	const struct drain *drain; /* set before they are opened */
};

/** The memory of those that are asked for; 0 if none is. */
size_t sources_bytes(const struct capture_config *config, unsigned cpus);
int sources_check(const struct capture_config *config, struct wick_error *err);
/** Keep the programs and maps of every source but `kept`, or NULL, from being loaded. */
void sources_leave_out(struct sampler_bpf *skeleton, const struct source_ops *kept);

/** Load and attach them. Call sources_drop() even after a failure. */
int sources_open(struct sources *sources, struct programs *programs, struct window_sources *host,
		 const struct capture_config *config, struct wick_error *err);
void sources_drop(struct sources *sources);
void sources_switch(struct sources *sources, bool on);
void sources_tend(struct sources *sources, struct window *window, int64_t now_ns);
/** `closing` ends where `next` starts. */
void sources_rotate(struct sources *sources, struct window *closing, struct window *next);
