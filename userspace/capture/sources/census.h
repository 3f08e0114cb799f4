/** @file List the processes that are targets now. */
#pragma once
#include "userspace/capture/programs.h"

/** None if the whole host is sampled. Some may have ended, or be threads. */
int census_take(const struct programs *programs, bool has_pids, pid_list *out);
