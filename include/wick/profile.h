/**
 * @file The profile model: build a profile, and read its tables.
 * <wick/operations.h> merges and filters profiles, and <wick/pprof.h> reads and writes them.
 *
 * Everything in a profile is interned and named by a wick_id: adding an equal thing again gives
 * the same id. Id 0 is always there and means "none": "", no mapping, the empty stack or label set.
 *
 * A negative id is an errno: -ENOMEM, or -EINVAL for an id that the profile never gave out. A call
 * that is handed one returns it, so a chain of calls needs one check, at its end. After any failure
 * the profile is still valid.
 *
 * Calls that take a const profile may run in several threads at once; others need it to themselves.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <wick/error.h>

#ifdef __cplusplus
extern "C" {
#endif

struct wick_profile;
typedef int32_t wick_id;

#define WICK_MAX_SAMPLE_TYPES 1024

/** Label keys with a meaning. The first two are reserved for the encoder. */
#define WICK_KEY_TIMESTAMP "end_timestamp_ns"
#define WICK_KEY_ENDPOINT "trace endpoint"
#define WICK_KEY_ROOT_SPAN "local root span id"

#define WICK_KERNEL_MAPPING "[kernel.kallsyms]_stext"

/* Life cycle */

struct wick_type_name {
	const char *type, *unit; /**< Such as "cpu" and "nanoseconds". */
};

/** `period_type` may be NULL. @return an empty profile; NULL without memory or past the limit. */
struct wick_profile *wick_profile_new(const struct wick_type_name *sample_types, size_t type_count,
				      const struct wick_type_name *period_type, int64_t period);
/** An empty profile with the sample types, period and dictionary of `model`, or NULL. */
struct wick_profile *wick_profile_new_like(const struct wick_profile *model);
/**
 * End a window at `now_ns` (Unix time) and put the next one, which starts then, in `*current`.
 * @return the finished window, which the caller frees; or NULL, and nothing has changed.
 */
struct wick_profile *wick_profile_rotate(struct wick_profile **current, int64_t now_ns);
/** NULL is fine. */
void wick_profile_free(struct wick_profile *profile);
/** The heap memory that the profile holds, in constant time. */
size_t wick_profile_bytes(const struct wick_profile *profile);
/** Release the hash indexes, about half of that memory. Adding more rebuilds them. */
void wick_profile_trim(struct wick_profile *profile);
void wick_profile_set_time(struct wick_profile *profile, int64_t start_ns, int64_t duration_ns);

/* Strings. Bytes that are not UTF-8, and NULs, become U+FFFD. */

/** NULL is "". */
wick_id wick_string(struct wick_profile *profile, const char *text);
wick_id wick_string_n(struct wick_profile *profile, const char *text, size_t length);
/** The text of a string id, which lives as long as the profile; "" for a bad id. */
const char *wick_text(const struct wick_profile *profile, wick_id string);

/* Code */

enum {
	WICK_HAS_FUNCTIONS = 1,
	WICK_HAS_FILENAMES = 2,
	WICK_HAS_LINE_NUMBERS = 4,
	WICK_HAS_INLINE_FRAMES = 8,
};

struct wick_mapping {
	uint64_t start, limit, offset;
	wick_id file, build_id; /**< Strings; the build id is lower-case hex. */
	uint64_t flags;		/**< WICK_HAS_* */
};

struct wick_function {
	wick_id name, system_name, file; /**< Strings. */
	int32_t start_line;
};

/** One source frame, and through `caller` those that it was inlined into. */
struct wick_line {
	wick_id function;
	int32_t line, column;
	wick_id caller; /**< A line, or 0 in the outermost function. */
};

struct wick_location {
	uint64_t address;
	wick_id mapping;
	wick_id line;	    /**< The innermost line, or 0 before symbolization. */
	uint64_t is_folded; /**< 1 if the linker folded several functions into this address. */
};

/** What sort of code a frame is. Names carry it, so it survives any pprof tool. */
enum wick_frame_kind {
	WICK_FRAME_NATIVE,
	WICK_FRAME_KERNEL,    /**< In WICK_KERNEL_MAPPING, vmlinux or a module. */
	WICK_FRAME_SYNTHETIC, /**< No mapping, and a name in brackets: "[truncated: REASON]". */
	WICK_FRAME_RUNTIME,   /**< In a mapping named "[runtime:LANGUAGE]". */
	WICK_FRAME_GO, /**< It keeps its ELF address, and is known by its source file or name. */
};

wick_id wick_mapping_add(struct wick_profile *profile, const struct wick_mapping *mapping);
wick_id wick_function_add(struct wick_profile *profile, const struct wick_function *function);
/** Build an inlined chain from the outermost function inwards. */
wick_id wick_line_add(struct wick_profile *profile, const struct wick_line *line);
/** `line` is 0 if a symbolizer will set it later. */
wick_id wick_location_add(struct wick_profile *profile, wick_id mapping, uint64_t address,
			  wick_id line);
/** A location that is only a function name. `mapping` is 0 for a synthetic frame. */
wick_id wick_location_named(struct wick_profile *profile, wick_id mapping, const char *name);
/** The mapping for named kernel frames. */
wick_id wick_mapping_kernel(struct wick_profile *profile);
/** The mapping for named frames of a language, such as "python". */
wick_id wick_mapping_runtime(struct wick_profile *profile, const char *language);
enum wick_frame_kind wick_location_kind(const struct wick_profile *profile, wick_id location);

/** For symbolizers: change a location or mapping in place. @return 0 or a negative errno. */
int wick_location_set_line(struct wick_profile *profile, wick_id location, wick_id line);
int wick_mapping_set_flags(struct wick_profile *profile, wick_id mapping, uint64_t flags);
/** Choose the mapping that is written first, which pprof takes for the main binary. */
int wick_profile_set_main_mapping(struct wick_profile *profile, wick_id mapping);

/* Stacks and label sets: prefix trees. A parent's id is always lower than its child's. */

struct wick_node {
	wick_id parent;
	wick_id item; /**< In a stack, the leaf location; in a label set, the last label. */
};

struct wick_label {
	int64_t number; /**< The value, if `text` is 0. */
	wick_id key, text, unit;
	wick_id zero; /**< Always 0. */
};

/** The stack in which `callers` calls `location`. Start at the root, from 0. */
wick_id wick_stack_push(struct wick_profile *profile, wick_id callers, wick_id location);

/**
 * `labels` and one more; keys, texts and units are strings. Empty text adds nothing.
 * @return the set; -EEXIST if it has the key already; -EPERM for a reserved key, or a root span id
 * that is not a number other than 0.
 */
wick_id wick_labels_add_text(struct wick_profile *profile, wick_id labels, wick_id key,
			     wick_id text);
wick_id wick_labels_add_number(struct wick_profile *profile, wick_id labels, wick_id key,
			       int64_t number, wick_id unit);
/** The label of `labels` with this key, or NULL. Valid until the profile changes. */
const struct wick_label *wick_labels_find(const struct wick_profile *profile, wick_id labels,
					  const char *key);

/* Samples */

struct wick_sample {
	wick_id stack, labels;
	int64_t time_ns; /**< Unix time, or 0. */
};

/**
 * Add one value for each sample type. With `time_ns` 0 they are added to an equal sample's, and
 * otherwise the sample is kept apart. Sums stop at the ends of int64_t.
 * @return 0 or a negative errno.
 */
int wick_sample_add(struct wick_profile *profile, wick_id stack, wick_id labels, int64_t time_ns,
		    const int64_t *values);

/** A whole sample in plain strings, any of which may be NULL. */
struct wick_plain_sample {
	const struct wick_plain_frame {
		const char *function, *system_name, *file;
		int32_t line;
		wick_id mapping;
		uint64_t address;
	} * frames; /**< Leaf first. */
	size_t frame_count;
	const struct wick_plain_label {
		const char *key, *text; /**< Without text, the label is a number. */
		int64_t number;
		const char *unit;
	} * labels; /**< In any order. */
	size_t label_count;
	const int64_t *values;
	size_t value_count;
	int64_t time_ns;
};

/** Intern everything in `sample` and add it: simpler and slower than working by ids. */
int wick_sample_add_plain(struct wick_profile *profile, const struct wick_plain_sample *sample,
			  struct wick_error *err);

/* Names and frames that outlive a window */

/**
 * Let the profile, and those that rotation makes from it, take strings and locations by id from
 * `dictionary`: a profile without samples that outlives them and may grow between calls.
 * Only what a window uses is copied into it, once.
 */
int wick_profile_set_dictionary(struct wick_profile *profile,
				const struct wick_profile *dictionary);
wick_id wick_string_from_dictionary(struct wick_profile *profile, wick_id string);
wick_id wick_location_from_dictionary(struct wick_profile *profile, wick_id location);

/* Facts, stored as pprof comments "wick.KEY=VALUE". Keys are given here without "wick.". */

struct wick_fact {
	wick_id key, text; /**< Strings. `text` is 0 for a counter. */
	int64_t count;
};

/** Set "host", "cpus", "version" or the like. Merging keeps each distinct text of a key. */
int wick_fact_set(struct wick_profile *profile, const char *key, const char *text);
/** Add to a counter, whose key starts "samples.", "end.", "lost." or "stall.". Merging sums. */
int wick_fact_add(struct wick_profile *profile, const char *key, int64_t count);
/** The first text of `key`, or NULL. */
const char *wick_fact_text(const struct wick_profile *profile, const char *key);
/** The counter `key`; or, if `key` ends in a dot, the sum of those that start with it. */
int64_t wick_fact_count(const struct wick_profile *profile, const char *key);
/** Add a comment. One that reads "wick.KEY=VALUE" becomes a fact. */
int wick_comment_add(struct wick_profile *profile, const char *text);

/* Endpoints and upscaling: both take effect when the profile is encoded or merged into another. */

/** Samples with this WICK_KEY_ROOT_SPAN, earlier ones too, get the label WICK_KEY_ENDPOINT. */
int wick_endpoint_set(struct wick_profile *profile, uint64_t root_span_id, const char *endpoint);
/** Count requests to an endpoint. Counts are for the caller's upload; pprof does not hold them. */
int wick_endpoint_count(struct wick_profile *profile, const char *endpoint, int64_t count);

struct wick_upscaling {
	const size_t *offsets; /**< The values to scale. */
	size_t offset_count;
	const char *label_key, *label_text; /**< Only samples with this label; NULL for all. */
	enum wick_upscaling_kind {
		WICK_UPSCALE_PROPORTIONAL,	  /**< By `scale`. */
		WICK_UPSCALE_POISSON,		  /**< By 1 / (1 - exp(-sum / count / distance)). */
		WICK_UPSCALE_POISSON_GIVEN_COUNT, /**< The same, with `count` for every sample. */
	} kind;
	double scale;
	size_t sum_offset, count_offset;
	uint64_t count, distance;
};

/** @return 0; -EEXIST if another rule for the same samples scales one of the values; -EINVAL. */
int wick_upscaling_add(struct wick_profile *profile, const struct wick_upscaling *rule,
		       struct wick_error *err);

/* Reading */

struct wick_value_type {
	wick_id type, unit;
};

struct wick_header {
	int64_t start_ns, duration_ns, period;
	struct wick_value_type period_type;
	wick_id default_sample_type, drop_frames, keep_frames, doc_url; /**< Strings. */
	wick_id main_mapping; /**< 0 stands for the first. */
};

/**
 * The tables. Those that ids index start with an entry of zeros, which their counts include.
 * Adding to a table may move it; the others stay where they are.
 */
struct wick_view {
	const struct wick_value_type *sample_types;
	const struct wick_mapping *mappings;
	const struct wick_function *functions;
	const struct wick_line *lines;
	const struct wick_location *locations;
	const struct wick_label *labels;
	const struct wick_node *stacks, *label_sets;
	const struct wick_sample *samples;
	const int64_t *values; /**< Sample i has `type_count` of them, from i * type_count. */
	const struct wick_fact *facts, *endpoint_counts;
	const wick_id *comments;
	size_t type_count, string_count, mapping_count, function_count, line_count, location_count,
		label_count, stack_count, label_set_count, sample_count, fact_count, endpoint_count,
		comment_count;
	struct wick_header header;
};

struct wick_view wick_profile_view(const struct wick_profile *profile);

#ifdef __cplusplus
}
#endif
