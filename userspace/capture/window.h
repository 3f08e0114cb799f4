/** @file One stretch of samples as it becomes a profile. Native frames get their names afterwards.
 */
#pragma once
#include <wick/profile.h>

#include "userspace/capture/event.h"
#include "userspace/capture/kernel_names.h"
#include "userspace/capture/sample_ring.h"
#include "userspace/labels/labeler.h"
#include "userspace/names/data_names.h"
#include "userspace/profile/kinds.h"
#include "userspace/runtimes/runtimes.h"

enum loss {
	LOSS_RING_FULL,
	LOSS_SKIPPED_BY_KERNEL,
	LOSS_MEMORY_LIMIT,
	LOSS_WRITE_FAILED,
	LOSS_SOURCE_BUSY,
	LOSS_COUNT,
};

extern const char *const loss_names[LOSS_COUNT];

/** What windows are built from. They borrow it. */
struct window_sources {
	struct processes processes;
	struct labeler labeler;
	struct kernel_names kernel_names;
	uint32_t window_count;
	bool has_seen_start; /* with data addresses: of a sampled process */
	uint32_t columns;    /* a bit for each enum column that windows have */
	size_t byte_limit,
		file_limit; /* a window asks to be closed at these, and stops at twice them */
};

/** Leaf first. Each is an address in one of the process's mappings, or has FRAME_NAMED. */
struct user_frames {
	const uint64_t *frames;
	size_t count;
	enum stack_end end;
};

/** A sample whose user stack is final. */
struct finished_sample {
	struct raw_sample raw;
	struct runtime_sample context;
	struct hosted *hosted; /* or NULL */
	struct user_frames user;
};

struct window {
	struct wick_profile *profile;
	VEC(struct mapped_file) files; /* for names_fill(); valid until the window is freed */
	data_touch_list data_touches;  /* for data_names_fill() */
	int64_t start_ns, unix_offset_ns;
	uint64_t samples, cold_samples, ends[END_COUNT], losses[LOSS_COUNT];

	struct window_sources *sources;
	uint32_t serial;
	VEC(struct binary *) pinned;
	size_t carried_bytes, carried_files; /* from the window before: they do not make it full */
	/* From a hash of what the kernel sent to ids in the profile. */
	struct map stacks, threads, mappings, kernel_locations;
	struct frame_sink sink;
	uint64_t kernel_generation; /* of `kernel_locations` */
	wick_id tid_key, cpu_key;
	wick_id main_mapping; /* by majority vote */
	uint64_t main_mapping_votes;
};

/** Times are on BPF's clock, and `unix_offset_ns` turns them into Unix time. NULL without memory.
 */
struct window *window_new(struct window_sources *sources, const struct event *event,
			  int64_t frequency_hz, int64_t start_ns, int64_t unix_offset_ns);
/** Only in the thread that adds samples. NULL is fine. */
void window_free(struct window *window);

size_t window_bytes(const struct window *window);
/** Whether it may grow at all. */
bool window_has_room(const struct window *window);
/** Where a sample's values go. Both are ids in one window's profile, or negative errnos. */
struct place {
	wick_id stack, labels;
};

/** Intern a sample's stack and labels, and count how its stack ended. */
struct place window_place(struct window *window, struct finished_sample *sample);
/** `labels` and one more, whose key the labels' policy must keep from users and targets. */
wick_id window_label(struct window *window, wick_id labels, const char *key, const char *text);
/**
 * Add a further source's values at a time on BPF's clock; with 0, to an equal sample's without one.
 * Columns that the window lacks are passed over. @return false if it has been counted as lost.
 */
bool window_add_values(struct window *window, struct place place, int64_t time_ns,
		       const struct column_values *values);
/** Add a sample of the event, or count it as lost. */
void window_add(struct window *window, struct finished_sample *sample);
bool window_is_full(const struct window *window);
/** Write its span and its counts into the profile. */
void window_close(struct window *window, int64_t end_ns, size_t cpu_count);
/** Before naming: take out of `files` those that have been overwritten in place, as cp does. */
void window_check_files(struct window *window);

/* Parts of window_add(). Each returns an id in the profile, or a negative errno. */

/** A window's id for the mapping, whose file it keeps open; 0 if the mapping is no ELF code. */
wick_id window_mapping(struct window *window, struct process *process, struct mapping *mapping);
wick_id window_stack(struct window *window, const struct finished_sample *sample);
/** `key` is from window_thread_key(). */
wick_id window_labels(struct window *window, struct process *process,
		      const struct sample_record *record, uint64_t key);
uint64_t window_thread_key(const struct window *window, const struct process *process,
			   const struct sample_record *record);
/** The place of a sample with a data address, which must be the next that is added. */
struct place window_data(struct window *window, const struct finished_sample *sample,
			 struct place place);
/** As in "[truncated: REASON]". */
const char *stack_end_name(enum stack_end end);
