/** @file The subcommands, each in the file of its name. */
#pragma once
#include "userspace/cli/options.h"
extern const struct command record_command;
extern const struct command agent_command;
extern const struct command doctor_command;
extern const struct command report_command;
extern const struct command pgo_command;
extern const struct command serve_command, view_worker_command;
extern const struct command top_command;
extern const struct command symbolize_command, symbol_worker_command;
extern const struct command manual_command, complete_command;

/** All of them, and then NULL. */
extern const struct command *const commands[];
