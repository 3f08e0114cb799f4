/**
 * @file What a further source of samples provides. Its programs are in bpf/sources/NAME.h. They are
 * loaded, only if it is asked for, as one more instance of the skeleton, which shares every map and
 * variable with the sampler's except the per-CPU arrays, `counters` and the constants.
 */
#pragma once
#include "userspace/capture/carry.h"
#include "userspace/capture/programs.h"

/** It begins the source's own structure, which starts as zeros. */
struct source {
	const struct source_ops *ops;
	const struct capture_config *config;
	struct programs *programs; /* the sampler's */
	struct window_sources *host;
	const struct drain *drain;    /* for a source that has samples of its own to take in */
	struct sampler_bpf *skeleton; /* its own; links that are kept in it go with it */
	volatile struct cpu_counters *counters;
	uint64_t ring_full_reported, busy_reported;
};

/** Those up to `take` are required. */
struct source_ops {
	const char *name; /* with "_", it begins the names of its programs and maps */
	size_t size;	  /* of the structure that begins with a struct source */
	/** One of its programs may start on a CPU while another runs there: anything but a
	 * tracepoint that fires with interrupts off. */
	bool needs_scratch_pool;

	/** A bit for each enum column that it fills; 0 if it has not been asked for. */
	uint32_t (*columns)(const struct capture_config *config);
	/** The most memory that its own maps and tables take. */
	size_t (*bytes)(const struct capture_config *config, unsigned cpus);
	/** Attach its programs. They should do nothing while `sources_are_on` is 0. */
	int (*attach)(struct source *source, struct wick_error *err);
	/** Add a sample, with window_place() and window_add_values(). */
	void (*take)(struct source *source, struct window *window, struct finished_sample *sample);

	/** For preflight and `wick doctor`; the agent keeps the capabilities that this needs. */
	int (*check)(const struct capture_config *config, struct wick_error *err);
	/** Before loading: set constants, size maps, and switch off programs that are not needed.
	 */
	void (*configure)(struct source *source);
	/** Whether a record is worth a stack and a call of `take`. */
	bool (*wants)(struct source *source, const struct window *window,
		      const struct sample_record *record);
	/** Supply the stack of a cold sample that did not come through a ring. */
	void (*read_stack)(struct source *source, struct raw_sample *raw);
	/** In place of `take`, for a sample that has been counted as lost to the memory limit. */
	void (*miss)(struct source *source, const struct sample_record *record);
	/** What BPF sent with source_tell(). */
	void (*hear)(struct source *source, struct window *window,
		     const struct sample_record *record);
	/** After every drain. */
	void (*tend)(struct source *source, struct window *window, int64_t now_ns);
	/** `carrier->from` ends now: add what is still due, and carry() what it keeps. */
	void (*rotate)(struct source *source, struct carrier *carrier);
	/** Sampling has stopped for good. The last window has still to be closed. */
	void (*stop)(struct source *source);
	/** Release its own parts, even after a failure. */
	void (*drop)(struct source *source);
};

extern const struct source_ops probe_source;
extern const struct source_ops wait_source;
extern const struct source_ops alloc_source;
