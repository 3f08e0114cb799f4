#include "userspace/labels/policy.h"

#include <ctype.h>

#include "abi/targets.h"
#include "userspace/query/comparison.h"
#include "userspace/query/pattern.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

enum {
	MAX_KEY = 128,
	MAX_ADDED_LABELS = 64,
	MAX_RULES = 1024
};

static const struct built_in {
	const char *key;
	uint32_t scope; /* 0 if no rule may test it */
	bool needs_watch;
} built_ins[] = {
	{ "node", SCOPE_CGROUP },
	{ "namespace", SCOPE_CGROUP },
	{ "owner_kind", SCOPE_CGROUP, true },
	{ "owner", SCOPE_CGROUP, true },
	{ "pod", SCOPE_CGROUP },
	{ "container", SCOPE_CGROUP },
	{ "image", SCOPE_CGROUP },
	{ "container_id", SCOPE_CGROUP },
	{ "systemd_unit", SCOPE_CGROUP },
	{ "cgroup", SCOPE_CGROUP },
	{ "service_name", SCOPE_PROCESS },
	{ "exe", SCOPE_PROCESS },
	{ "build_id", SCOPE_PROCESS },
	{ "comm", SCOPE_PROCESS },
	{ "pid", SCOPE_PROCESS },
	{ "thread_name", SCOPE_THREAD },
	{ "tid", SCOPE_THREAD },
	{ "cpu", SCOPE_CPU },
	{ "end_timestamp_ns" },
	{ "trace_id" },
	{ "span_id" },
	{ "state" },
	{ "probe" },
	{ "alloc" },
	{ "data_kind" },
	{ "data_symbol" },
	{ "data_source" },
	{ "data_build_id" },
	{ "data_address" },
};

static const struct built_in *built_in_find(const char *key)
{
	for (size_t i = 0; i < ARRAY_LEN(built_ins); i++)
		if (!strcmp(built_ins[i].key, key))
			return &built_ins[i];
	return NULL;
}

/* A copy of the first `length` bytes, without blanks around them. */
static char *trimmed(const char *text, size_t length)
{
	for (; length && isspace((unsigned char)*text); length--)
		text++;
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return strndup(text, length);
}

/* Every back end takes such a name as it is. */
static int check_key(const char *key, struct wick_error *err)
{
	bool is_plain = *key && !isdigit((unsigned char)*key) && !text_starts_with(key, "__");
	for (const char *at = key; *at; at++)
		is_plain &= isalnum((unsigned char)*at) || *at == '_';
	if (!is_plain || strlen(key) > MAX_KEY)
		return error_set(err, -EINVAL,
				 "'%s' cannot name a label: use up to %d letters, digits and '_', "
				 "and begin with neither a digit nor '__'",
				 key, MAX_KEY);
	if (built_in_find(key) && strcmp(key, "service_name") != 0)
		return error_set(err, -EINVAL, "wick sets '%s' itself%s", key,
				 strcmp(key, "node") ? "" : ", from --node");
	return 0;
}

static char *default_key(const char *prefix, const char *name)
{
	char *key;
	if (asprintf(&key, "%s%s", prefix, name) < 0)
		return NULL;
	for (char *at = key; *at; at++)
		*at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '_';
	return key;
}

/* "KEY=VALUE"; with a `prefix`, a bare VALUE too, from which the key is made. */
static int add_pair(struct label_set *set, const char *text, const char *prefix,
		    struct wick_error *err)
{
	const char *equals = strchr(text, '='), *rest = equals ? equals + 1 : text;
	AUTO(heap) char *value = trimmed(rest, strlen(rest));
	if (!value)
		return error_no_memory(err);
	if (!*value || (!equals && !prefix) || (prefix && strpbrk(value, "=,* ")))
		return error_set(err, -EINVAL, "'%s' is not %s", text,
				 prefix ? "one NAME or KEY=NAME" : "KEY=VALUE");
	if (strlen(value) > MAX_LABEL_VALUE)
		return error_set(err, -E2BIG, "a value may have %d bytes", MAX_LABEL_VALUE);
	AUTO(heap) char *key = equals ? trimmed(text, equals - text) : default_key(prefix, value);
	int rc = key ? check_key(key, err) : error_no_memory(err);
	if (rc < 0 || !key)
		return rc;
	label_set_add(set, key, value);
	if (strcmp(label_set_get(set, key), value) != 0)
		return error_set(err, -EINVAL, "'%s' is given twice", key);
	return 0;
}

static int add_pairs(struct label_set *set, const text_list *texts, const char *option,
		     const char *prefix, struct wick_error *err)
{
	if (texts->count > MAX_ADDED_LABELS)
		return error_set(err, -E2BIG, "%s: more than %d", option, MAX_ADDED_LABELS);
	vec_each(text, texts)
		if (add_pair(set, *text, prefix, err) < 0)
			return error_wrap(err, "%s", option);
	return 0;
}

/* A misspelt key would match nothing, and so silently leave out everything or nothing. */
static int widen_scope(struct label_policy *policy, const char *key, struct wick_error *err)
{
	const struct built_in *built_in = built_in_find(key);
	uint32_t scope = built_in ? built_in->scope : 0;
	if (*label_set_get(&policy->variables, key))
		scope |= SCOPE_PROCESS;
	if (*label_set_get(&policy->statics, key) || *label_set_get(&policy->pod_labels, key))
		scope |= SCOPE_CGROUP;
	if (built_in && built_in->needs_watch && !policy->api.url)
		return error_set(err, -EINVAL, "'%s' needs --kubernetes", key);
	policy->scope |= scope | SCOPE_CGROUP;
	if (scope)
		return 0;
	char keys[256] = "", *end = keys;
	for (size_t i = 0; built_ins[i].scope; i++)
		end = stpcpy(stpcpy(end, built_ins[i].key), ", ");
	return error_set(err, -EINVAL,
			 "no rule can test '%s': use %sor a key of --label, --env-label or "
			 "--pod-label",
			 key, keys);
}

static int add_rule(struct label_policy *policy, const char *text, bool is_exclusion,
		    struct wick_error *err)
{
	struct comparison parsed;
	if (comparison_parse(text, &parsed, err) < 0)
		return err->code;
	if (policy->rules.count == MAX_RULES)
		return error_set(err, -E2BIG, "more than %d rules", MAX_RULES);
	if (vec_reserve(&policy->rules, 1) < 0)
		return error_no_memory(err);
	struct label_rule *rule = &policy->rules.items[policy->rules.count++];
	*rule = (struct label_rule){ trimmed(text, parsed.key_length),
				     trimmed(parsed.value, strlen(parsed.value)),
				     .is_negated = parsed.is_negated,
				     .is_exclusion = is_exclusion };
	if (!rule->key || !rule->value)
		return error_no_memory(err);
	int rc = widen_scope(policy, rule->key, err);
	if (rc < 0 || !parsed.is_pattern)
		return rc;
	return pattern_compile(rule->key, *rule->value ? rule->value : "^", false, &rule->pattern,
			       err);
}

/* NULL and "" both mean that the option was not given. */
static const char *given(const char *text)
{
	return text && *text ? text : NULL;
}

static int copy_joined(char **out, const char *head, const char *tail)
{
	*out = NULL;
	if (head && asprintf(out, "%s%s", head, tail) < 0) {
		*out = NULL;
		return -ENOMEM;
	}
	return 0;
}

static int compile_api(struct api_access *api, const struct label_config *config,
		       struct wick_error *err)
{
	const char *url = given(config->api_url), *ca = given(config->api_ca_path),
		   *token = given(config->api_token_path), *node = given(config->node);
	if (!config->watches_pods && !url)
		return ca || token || config->pod_labels.count
			       ? error_set(err, -EINVAL, "%s needs --kubernetes",
					   ca	   ? "--kubernetes-ca"
					   : token ? "--kubernetes-token"
						   : "--pod-label")
			       : 0;
	if (!node)
		return error_set(err, -EINVAL, "--kubernetes needs --node, this node's name");
	if (node[strspn(node, "abcdefghijklmnopqrstuvwxyz0123456789.-")])
		return error_set(err, -EINVAL,
				 "--node: '%s' is not a node's name, which has only lower-case "
				 "letters, digits, '-' and '.'",
				 node);
	char in_cluster[320];
	if (!url) {
		const char *host = given(getenv("KUBERNETES_SERVICE_HOST"));
		if (!host)
			return error_set(
				err, -EINVAL,
				"--kubernetes: KUBERNETES_SERVICE_HOST is not set; outside "
				"a pod, give --kubernetes-url");
		snprintf(in_cluster, sizeof(in_cluster),
			 strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host,
			 given(getenv("KUBERNETES_SERVICE_PORT")) ?: "443");
		url = in_cluster;
		ca = ca ?: SERVICE_ACCOUNT "ca.crt";
		token = token ?: SERVICE_ACCOUNT "token";
	}
	if ((strncasecmp(url, "https://", 8) != 0 && strncasecmp(url, "http://", 7) != 0) ||
	    strpbrk(url, "@?#"))
		return error_set(err, -EINVAL, "--kubernetes-url is not https://HOST[:PORT]");
	if (copy_joined(&api->url, url, "") || copy_joined(&api->node, node, "") ||
	    copy_joined(&api->ca_path, ca, "") || copy_joined(&api->token_path, token, ""))
		return error_no_memory(err);
	if (text_ends_with(url, "/"))
		api->url[strlen(url) - 1] = '\0';
	return 0;
}

static int compile_paths(struct label_policy *policy, const struct label_config *config,
			 struct wick_error *err)
{
	const char *root = given(config->host_root) ?: "",
		   *containers = given(config->container_logs), *pods = given(config->pod_logs);
	const char *const named[][2] = { { "--host-root", given(root) },
					 { "--container-logs", containers },
					 { "--pod-logs", pods } };
	for (size_t i = 0; i < ARRAY_LEN(named); i++)
		if (named[i][1] && access(named[i][1], F_OK) < 0)
			return error_sys(err, -errno, "%s: %s", named[i][0], named[i][1]);
	if (copy_joined(&policy->host_root, root, "") ||
	    copy_joined(&policy->container_logs, containers ?: root,
			containers ? "" : "/var/log/containers") ||
	    copy_joined(&policy->pod_logs, pods ?: root, pods ? "" : "/var/log/pods"))
		return error_no_memory(err);
	return 0;
}

int label_policy_compile(const struct label_config *config, struct label_policy **out,
			 struct wick_error *err)
{
	AUTO(label_policy) struct label_policy *policy = calloc(1, sizeof(*policy));
	if (!policy)
		return error_no_memory(err);
	label_set_add(&policy->statics, "node", config->node);
	if (add_pairs(&policy->statics, &config->statics, "--label", NULL, err) ||
	    add_pairs(&policy->variables, &config->variables, "--env-label", "env_", err) ||
	    add_pairs(&policy->pod_labels, &config->pod_labels, "--pod-label", "pod_", err) ||
	    compile_api(&policy->api, config, err) || compile_paths(policy, config, err))
		return err->code;
	vec_each(text, &config->includes)
		if (add_rule(policy, *text, false, err) < 0)
			return error_wrap(err, "--include");
	vec_each(text, &config->excludes)
		if (add_rule(policy, *text, true, err) < 0)
			return error_wrap(err, "--exclude");
	*out = MOVE(policy);
	return 0;
}

void label_policy_free(struct label_policy *policy)
{
	if (!policy)
		return;
	label_set_drop(&policy->statics);
	label_set_drop(&policy->variables);
	label_set_drop(&policy->pod_labels);
	vec_each(rule, &policy->rules) {
		pattern_free(rule->pattern);
		free(rule->key);
		free(rule->value);
	}
	vec_free(&policy->rules);
	free(policy->host_root);
	free(policy->container_logs);
	free(policy->pod_logs);
	free(policy->api.url);
	free(policy->api.node);
	free(policy->api.ca_path);
	free(policy->api.token_path);
	free(policy);
}

static bool rule_holds(const struct label_rule *rule, const struct label_set *labels)
{
	const char *value = label_set_get(labels, rule->key);
	return rule->is_negated != (rule->pattern ? pattern_matches(rule->pattern, value)
						  : !strcmp(value, rule->value));
}

static bool is_alternative(const struct label_rule *rule)
{
	return !rule->is_exclusion && !rule->is_negated;
}

static bool any_alternative_holds(const struct label_policy *policy, const char *key,
				  const struct label_set *labels)
{
	vec_each(rule, &policy->rules)
		if (is_alternative(rule) && !strcmp(rule->key, key) && rule_holds(rule, labels))
			return true;
	return false;
}

bool label_policy_admits(const struct label_policy *policy, const struct label_set *labels)
{
	const char *met = "";
	vec_each(rule, &policy->rules) {
		if (!is_alternative(rule)) {
			if (rule_holds(rule, labels) == rule->is_exclusion)
				return false;
		} else if (strcmp(rule->key, met) != 0) {
			if (!any_alternative_holds(policy, met = rule->key, labels))
				return false;
		}
	}
	return true;
}

bool label_policy_tests(const struct label_policy *policy, const char *key)
{
	vec_each(rule, &policy->rules)
		if (!strcmp(rule->key, key))
			return true;
	return false;
}

/* Prometheus' rules, which some back ends apply, make one name of "Container.ID" and the like. */
static bool is_spelt_like(const char *key, const char *known, bool is_prefix)
{
	for (; *key && *known; key++, known++)
		if ((isalnum((unsigned char)*key) ? tolower((unsigned char)*key) : '_') !=
		    tolower((unsigned char)*known))
			return false;
	return !*known && (is_prefix || !*key);
}

bool label_policy_reserves(const struct label_policy *policy, const char *key)
{
	/* What runtimes add, what exporters make of wick's labels, and what readers act on. */
	static const char *const names[] = { "env",	   "version",  "runtime_problem",
					     "service",	   "host",     "trace_endpoint",
					     "image_name", "pod_name", "local_root_span_id" };
	static const char *const prefixes[] = { "_",	    "label_",  "container_",
						"cpu_",	    "host_",   "k8s_",
						"kube_",    "pprof_",  "process_",
						"service_", "thread_", "deployment_environment" };
	bool is_taken = false;
	for (size_t i = 0; i < ARRAY_LEN(built_ins); i++)
		is_taken |= is_spelt_like(key, built_ins[i].key, false);
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		is_taken |= is_spelt_like(key, names[i], false);
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		is_taken |= is_spelt_like(key, prefixes[i], true);
	const struct label_set *sets[] = { &policy->statics, &policy->variables,
					   &policy->pod_labels };
	for (size_t i = 0; i < ARRAY_LEN(sets); i++)
		label_set_each(known, sets[i])
			is_taken |= is_spelt_like(key, known, false);
	/* Only the program knows its spans. */
	return is_taken && strcmp(key, "trace_id") != 0 && strcmp(key, "span_id") != 0;
}
