#include "userspace/runtimes/go/go.h"
#include "userspace/runtimes/hotspot/jvm.h"
#include "userspace/runtimes/jit/jit.h"
#include "userspace/runtimes/python/python.h"
#include "userspace/runtimes/runtimes.h"
#include "userspace/runtimes/trace/trace.h"
#include "userspace/runtimes/v8/v8.h"

const struct runtime_ops *const runtime_modules[RUNTIME_COUNT] = {
	[RUNTIME_GO] = &go_runtime,

	[RUNTIME_PYTHON] = &python_runtime,

	[RUNTIME_HOTSPOT] = &hotspot_runtime,

	[RUNTIME_V8] = &v8_runtime,

	[RUNTIME_JIT] = &jit_runtime,

	[RUNTIME_TRACE] = &trace_runtime,
};
