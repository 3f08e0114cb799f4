/** @file The labels that a selection has, and their weights: what the page offers to filter by. */
#pragma once
#include "userspace/formats/json_stream.h"
#include "userspace/profile/model.h"

struct surveyed_label {
	wick_id key, value;
	int64_t weight;
};

/** All zeros is empty. */
struct label_survey {
	struct strings texts;
	VEC(struct surveyed_label) labels;
	struct map positions, value_counts; /* by key and value, and by key */
};

/** @return 0 or -ENOMEM. */
int label_survey_add(struct label_survey *survey, const struct wick_profile *profile, size_t type);
/** An array of [key, value, weight], by key, with the heaviest values of each first. */
void label_survey_print(struct label_survey *survey, struct json_stream *json);
void label_survey_drop(struct label_survey *survey);
