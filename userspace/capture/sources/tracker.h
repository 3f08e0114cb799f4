/**
 * @file Keep uprobes in the targets and in no other process, as they fork, exec and load libraries.
 * Placing and removing them is slow, so a thread of its own does it.
 */
#pragma once
#include "userspace/capture/sources/placement.h"

struct tracker;

/** Refuse settings that ask for uprobes and name no target. */
int tracker_check_targets(const struct capture_config *config, struct wick_error *err);
/** That, and whether the kernel allows them. */
int tracker_check(const struct capture_config *config, struct wick_error *err);

/** What a source's NEWS_PROGRAMS has made. */
struct news_programs {
	struct bpf_map *ring;
	struct bpf_program *on_fork, *on_exec, *on_library;
};

#define NEWS_PROGRAMS_OF(skeleton, source)                                                         \
	((struct news_programs){                                                                   \
		(skeleton)->maps.source##_news, (skeleton)->progs.source##_on_fork,                \
		(skeleton)->progs.source##_on_exec, (skeleton)->progs.source##_on_library })

/** Before loading. */
void tracker_configure(struct news_programs news, bool is_needed);
/** The processes that are there now have their probes when this returns. Borrows `plan`. */
int tracker_start(const struct source *source, struct news_programs news,
		  const struct probe_plan *plan, struct tracker **out, struct wick_error *err);
/** Begin to take every probe out, and return at once. NULL is fine. */
void tracker_stop(struct tracker *tracker);
/** The same, and wait until they are out. */
void tracker_free(struct tracker *tracker);

enum {
	TRACKER_BYTES = 1 << 20
};
