/** @file Which times a side's files recorded, and how a saved merge remembers that. */
#pragma once
#include "userspace/query/query.h"

typedef VEC(struct span) span_list;

/** Sort the spans and join those that overlap or abut. */
void spans_join(span_list *spans);
/**
 * When a sample with a time was: a wait lasts up to that time, and any other is an instant.
 * `off_cpu` is what kinds_find() gives for that column.
 */
struct span span_of_sample(const struct wick_profile *profile, size_t sample, size_t off_cpu);
/** Give a profile of wick's the joined spans as its time: pprof's header cannot hold gaps. */
int coverage_save(struct wick_profile *profile, const span_list *spans);
/**
 * Move what coverage_save() wrote into `spans`, and stretch the header's time over them.
 * `spans` is left empty if the header says it all.
 */
int coverage_take(struct wick_profile *profile, span_list *spans);
