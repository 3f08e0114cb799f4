/** @file Open the perf map or jitdump of a process, if it is that process's own. */
#pragma once
#include "userspace/runtimes/runtime.h"

/** The PID that the process knows itself by, or 0 if it has gone. */
uint32_t jit_own_pid(const struct runtime_sample *sample);
/** @return a descriptor, or a negative errno. */
int jit_open_map(const struct runtime_sample *sample, uint32_t own_pid);
/** The same. A JIT announces its dump by mapping it as code. */
int jit_open_dump(const struct runtime_sample *sample, uint32_t own_pid);
