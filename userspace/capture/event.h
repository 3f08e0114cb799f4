/** @file The perf events that can trigger samples. */
#pragma once
#include <linux/perf_event.h>

#include "base/error.h"

struct event {
	char name[24];
	uint32_t type;
	uint64_t config;
	const char
		*data_source; /**< If samples are to have data addresses, where those are from. */
	uint8_t precision;
	bool takes_all; /**< Every occurrence is a sample. */
};

#define EVENT_NAMES                                                                                \
	"cpu-clock, cycles, instructions, cache-misses, branch-misses, page-faults or rHEX"

int event_parse(const char *text, struct event *out, struct wick_error *err);
/** Open `event` on `cpu`, disabled. @return a descriptor; -ENODEV if the CPU is off line. */
int event_open(const struct event *event, int64_t frequency_hz, unsigned cpu,
	       struct wick_error *err);
/** Open an event that reports the forks, execs, exits and code mappings on `cpu`. */
int event_open_side_band(unsigned cpu, bool with_data, size_t wake_bytes, struct wick_error *err);

static inline bool event_is_clock(const struct event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_CPU_CLOCK;
}

static inline int64_t event_clock_period_ns(int64_t frequency_hz)
{
	return 1000000000 / frequency_hz;
}
