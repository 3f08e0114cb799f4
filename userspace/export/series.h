/** @file A window's samples in a repeatable order, grouped into series, and cut into slices. */
#pragma once
#include "userspace/export/cursor.h"
#include "userspace/export/window_file.h"
#include "userspace/profile/kinds.h"

struct series_style {
	struct window_style window;
	const char *const *keys; /**< The labels that make a series, after renaming; */
	bool is_inverted;	 /**< or those that do not. */
	bool slices_keep_series_labels;
	bool slices_span_series;
	bool mixes_kinds; /**< Or else each kind of sample makes series of its own. */
	size_t max_rows;  /**< In one slice; or 0. */
};

struct row {
	wick_id series, stack, labels; /**< `series` is a label set; `labels` are for the slice. */
	uint32_t sample;
	enum sample_kind kind;
};

struct series_table {
	const struct series_style *style;
	struct wick_profile *profile;
	VEC(struct row) rows;
	VEC(enum sample_kind) kinds; /**< Of each sample type. */
	const char *host;	     /**< Never NULL. */
};

/** The order depends only on the file, the style and the configuration's labels. */
int series_table_parse(struct series_table *table, struct reader file,
		       const struct series_style *style, const struct export_config *config);
void series_table_drop(struct series_table *table);
uint64_t series_table_samples(const struct series_table *table, struct row_range rows);
/** The text of a row's series label, or NULL. */
const char *series_label(const struct series_table *table, uint32_t row, const char *key);

/** What is left for one request. */
struct allowance {
	struct row_range rows;
	int64_t bytes; /**< Before compression. */
};

/**
 * Make a profile of the first rows of `left`, at least one, and take them and their size off it.
 * @return NULL without memory.
 */
struct wick_profile *series_slice(const struct series_table *table, struct allowance *left);
