/** @file JavaScript frames of V8, as Node has it. */
#pragma once
#include "userspace/runtimes/runtime.h"

extern const struct runtime_ops v8_runtime;
