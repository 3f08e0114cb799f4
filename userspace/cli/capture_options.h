/** @file The options that `record`, `agent` and `doctor` share. */
#pragma once
#include <wick/pprof.h>

#include "userspace/capture/capture.h"
#include "userspace/cli/label_options.h"
#include "userspace/cli/symbol_options.h"

struct capture_options {
	struct capture_config config;
	const char *event;
	string_list pids;
	int64_t memory_bytes;
	int compression; /**< An enum wick_compression, or -1. */
	bool verbose;
	struct symbol_options symbols;
};

#define CAPTURE_OPTIONS_INIT(hz)                                                                   \
	((struct capture_options){ .config.frequency_hz = (hz),                                    \
				   .config.sources = SOURCE_CONFIG_INIT,                           \
				   .event = "cpu-clock",                                           \
				   .compression = -1,                                              \
				   .symbols = SYMBOL_OPTIONS_INIT })

struct option_group capture_options_group(struct capture_options *options);
/** Fill in `config` from what the user typed. */
int capture_options_check(struct capture_options *options, struct wick_error *err);
void capture_options_drop(struct capture_options *options);
