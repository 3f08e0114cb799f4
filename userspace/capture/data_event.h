/** @file The events that tell which address was accessed. */
#pragma once
#include <wick/profile.h>

#include "userspace/capture/event.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

/** Page faults; with `takes_all`, every one of them whatever the frequency. */
struct event data_event_of_faults(bool takes_all);
/**
 * The precise event that the PMUs in `directory` offer under this kernel `release`.
 * @return whether there is one. The kernel may still refuse it.
 */
bool data_event_find_precise(const char *directory, const char *release, struct event *out);
/** The best event that this machine lets wick open. */
struct event data_event_choose(bool takes_all_faults);
/** Record the event's source, and what a reader needs to judge its silence, as facts. */
void data_event_describe(const struct event *event, struct wick_profile *profile);
/** Hold a profile of every fault against the kernel's own count of the command's `faults`. */
void data_event_reconcile(struct wick_profile *profile, int64_t faults);
