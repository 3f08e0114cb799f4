/** @file A label_config that has been checked and copied: what to add, and what to sample. */
#pragma once
#include "userspace/labels/config.h"
#include "userspace/labels/label_set.h"

struct pattern;

struct label_rule {
	char *key, *value;
	struct pattern *pattern; /* or NULL to compare with `value` */
	bool is_negated, is_exclusion;
};

/** How to reach the API server. `url` is NULL if it is not to be. */
struct api_access {
	char *url, *node;
	char *ca_path, *token_path; /* or NULL */
};

struct label_policy {
	struct label_set statics;
	struct label_set variables, pod_labels; /* from a label's key to the name of its source */
	VEC(struct label_rule) rules;
	uint32_t scope; /* the bits of enum verdict_scope that the rules need */
	char *host_root, *container_logs, *pod_logs;
	struct api_access api;
};

/** Opens no connection. Messages name the option at fault. */
int label_policy_compile(const struct label_config *config, struct label_policy **out,
			 struct wick_error *err);
void label_policy_free(struct label_policy *policy);
DEFINE_DROP(label_policy)

/** Whether the rules let a sample with these labels through. */
bool label_policy_admits(const struct label_policy *policy, const struct label_set *labels);
bool label_policy_tests(const struct label_policy *policy, const char *key);
/** Whether a label that a target names so could pass for wick's or the operator's, anywhere. */
bool label_policy_reserves(const struct label_policy *policy, const char *key);
