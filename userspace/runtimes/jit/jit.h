/** @file Frames of any JIT that writes a perf map or a jitdump. */
#pragma once
#include "userspace/runtimes/runtime.h"

extern const struct runtime_ops jit_runtime;
