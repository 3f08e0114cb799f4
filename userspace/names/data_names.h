/** @file What a sample's data address was in: the labels and facts of `wick record --data`. */
#pragma once
#include "base/vec.h"
#include "userspace/names/names.h"

#define DATA_KEY_KIND "data_kind"
#define DATA_KEY_SYMBOL "data_symbol"
#define DATA_KEY_SOURCE "data_source"
/* Only for an address in an ELF file. */
#define DATA_KEY_BUILD_ID "data_build_id"
#define DATA_KEY_ADDRESS "data_address"

/** The fact that names the source of the addresses, and its values. */
#define DATA_FACT "data"
#define DATA_FROM_PEBS "PEBS loads"
#define DATA_FROM_IBS "IBS ops"
#define DATA_FROM_SOME_FAULTS "sampled page faults"
#define DATA_FROM_ALL_FAULTS "every page fault"
/** How many bytes around itself one fault can map, in a file's pages and in zeroed ones. */
#define DATA_FACT_FILE_REACH "data_file_reach"
#define DATA_FACT_ZERO_REACH "data_zero_reach"
/** Counts the samples whose process's mappings were not known. */
#define DATA_FACT_UNPLACED "samples.data_unplaced"
/** Counts the faults that raised no event, as when mlockall() brings pages in. */
#define DATA_FACT_UNSEEN "samples.data_unseen"

/** A sample that touched an ELF file's image. */
struct data_touch {
	uint64_t address; /**< ELF virtual. */
	uint32_t sample;
	wick_id mapping; /**< Of the file's code. */
};

typedef VEC(struct data_touch) data_touch_list;

/** `labels` with those of an address that is in no object: "heap" gives the symbol "[heap]". */
wick_id data_labels_of_kind(struct wick_profile *profile, wick_id labels, const char *kind);

/** Label the samples of `touches`, which this sorts. @return 0 or -ENOMEM. */
int data_names_fill(struct symbolizer *symbolizer, struct wick_profile *profile,
		    const struct mapped_file *files, size_t file_count, data_touch_list *touches,
		    struct wick_error *err);
