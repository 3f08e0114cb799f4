/** @file Traces, as a runtime that any process may have. See docs/traces.md. */
#pragma once
#include "userspace/labels/label_set.h"
#include "userspace/runtimes/runtimes.h"

extern const struct runtime_ops trace_runtime;

/** Before a sample gets its labels: keep up with what its process publishes. */
void traces_follow(struct runtimes *runtimes, struct runtime_sample *sample);
/** What a process has published about its service, or NULL. For `labeler.published`. */
const struct label_set *traces_published(void *runtimes, const struct process *process);
