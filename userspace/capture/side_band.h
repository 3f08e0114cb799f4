/** @file One CPU's records of forks, execs, exits and code mappings. */
#pragma once
#include <linux/perf_event.h>

#include "base/error.h"
#include "userspace/capture/kernel_names.h"
#include "userspace/process/processes.h"

struct side_band {
	int fd;
	size_t size;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	uint64_t head, tail;  /* as of side_band_begin() */
	uint64_t overflow_at; /* records may be missing at this position */
};

int side_band_open(struct side_band *band, unsigned cpu, bool with_data, size_t size,
		   struct wick_error *err);
void side_band_close(struct side_band *band);

/** Note what has been written so far. */
void side_band_begin(struct side_band *band);
/** The time of the oldest of those records, or INT64_MAX. */
int64_t side_band_peek(const struct side_band *band);
/** Apply the oldest. @return false if records are missing after it. */
bool side_band_apply(struct side_band *band, struct processes *processes,
		     struct kernel_names *kernel_names);
/** Give the space of the applied records back. */
void side_band_end(struct side_band *band);
