#include "userspace/ui/answer.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include "base/clock.h"
#include "base/text.h"
#include "userspace/ui/graph.h"
#include "userspace/ui/page.h"
#include "userspace/ui/timeline.h"

#define JSON_TYPE "application/json"
/* A node of the stack tree, its share of the call tree, and the reply. */
#define BYTES_PER_NODE 500

enum {
	MOST_GRAPH_NODES = 500000,
	USUAL_BUCKETS = 360,
	MOST_BUCKETS = 1000,
	USUAL_PATIENCE_MS = 400,
	MOST_PATIENCE_MS = 240000,
};

struct parameters {
	struct evkeyvalq all;
	VEC(const char *) where, group_by;
};

static void parameters_drop(struct parameters *parameters)
{
	evhttp_clear_headers(&parameters->all);
	vec_free(&parameters->where);
	vec_free(&parameters->group_by);
}

static int parameters_parse(struct parameters *parameters, const char *query,
			    struct wick_error *err)
{
	if (evhttp_parse_query_str(query, &parameters->all) < 0)
		return error_set(err, -EINVAL, "write the query as KEY=VALUE&KEY=VALUE");
	for (struct evkeyval *pair = parameters->all.tqh_first; pair; pair = pair->next.tqe_next)
		if (*pair->value && ((!strcmp(pair->key, "where") &&
				      vec_push(&parameters->where, pair->value) < 0) ||
				     (!strcmp(pair->key, "group") &&
				      vec_push(&parameters->group_by, pair->value) < 0)))
			return error_no_memory(err);
	return 0;
}

/* NULL if it is missing or empty. */
static const char *text_of(const struct parameters *parameters, const char *key)
{
	const char *value = evhttp_find_header(&parameters->all, key);
	return value && *value ? value : NULL;
}

static int64_t number_of(const struct parameters *parameters, const char *key, int64_t usual,
			 int64_t most)
{
	const char *text = text_of(parameters, key);
	int64_t number = text ? strtoll(text, NULL, 10) : usual;
	return CLAMP(number, 1, most);
}

static int print_timeline(const struct question *question, const struct parameters *parameters,
			  FILE *out, struct wick_error *err)
{
	const struct timeline_query query = {
		.path = question->path,
		.cache_path = question->cache_path,
		.since = text_of(parameters, "since"),
		.until = text_of(parameters, "until"),
		.type = text_of(parameters, "type"),
		.stack_by = text_of(parameters, "stack") ?: "service_name",
		.where = { parameters->where.items, parameters->where.count },
		.most_buckets = number_of(parameters, "buckets", USUAL_BUCKETS, MOST_BUCKETS),
		.patience_ns =
			number_of(parameters, "patience_ms", USUAL_PATIENCE_MS, MOST_PATIENCE_MS) *
			NS_PER_MS,
	};
	return timeline_print(&query, out, err);
}

static struct query query_of(const struct question *question, const struct parameters *parameters,
			     const struct print_options *options)
{
	struct query query = {
		.main = { { &question->path, 1 },
			  text_of(parameters, "since"),
			  text_of(parameters, "until") },
		.base = { .since = text_of(parameters, "base_since"),
			  .until = text_of(parameters, "base_until") },
		.normalize = text_of(parameters, "normalize"),
		.sample_type = text_of(parameters, "type"),
		.where = { parameters->where.items, parameters->where.count },
		.group_by = { parameters->group_by.items, parameters->group_by.count },
		.no_kernel = text_of(parameters, "no_kernel"),
		.granularity = -1,
	};
	report_prepare(options, &query);
	if (!query.for_graph)
		return query;
	size_t share = question->memory_bytes / (query.base.since || query.base.until ? 2 : 1);
	query.most_merged_bytes = share / 4;
	query.most_stack_nodes = CLAMP(share / BYTES_PER_NODE, 1, MOST_GRAPH_NODES);
	return query;
}

struct surveyor {
	struct label_survey *labels;
	const struct query_result *result;
};

static int survey_labels(struct wick_profile *profile, void *context, struct wick_error *err)
{
	const struct surveyor *surveyor = context;
	return profile_error(
		err, label_survey_add(surveyor->labels, profile, surveyor->result->sample_type));
}

static int print_graph(const struct question *question, const struct parameters *parameters,
		       FILE *out, struct wick_error *err)
{
	AUTO(label_survey) struct label_survey labels = { 0 };
	AUTO(query_result) struct query_result result = { 0 };
	AUTO(call_tree) struct call_tree tree = { 0 };
	struct query query =
		query_of(question, parameters, &(struct print_options){ REPORT_FLAME });
	query.visit = survey_labels;
	query.visit_context = &(struct surveyor){ &labels, &result };
	return query_run(&query, &result, err)
		       ?: profile_error(err, call_tree_build(&tree, &result)
						     ?: graph_print(&tree, &labels, out));
}

static int print_download(const struct question *question, const struct parameters *parameters,
			  struct answer_head *head, FILE *out, struct wick_error *err)
{
	static const struct download {
		const char *name;
		enum report_format format;
		struct answer_head head;
	} downloads[] = {
		{ "pprof", REPORT_PPROF, { "application/octet-stream", "wick.pb.gz" } },
		{ "flame", REPORT_FLAME, { "application/octet-stream", "wick.html" } },
		{ "firefox", REPORT_FIREFOX, { JSON_TYPE, "wick.firefox.json" } },
		{ "speedscope", REPORT_SPEEDSCOPE, { JSON_TYPE, "wick.speedscope.json" } },
	};
	const char *name = text_of(parameters, "format") ?: "pprof";
	const struct download *download = downloads;
	while (strcmp(download->name, name) != 0)
		if (++download == downloads + ARRAY_LEN(downloads))
			return error_set(err, -EINVAL,
					 "format must be pprof, flame, firefox or speedscope");
	*head = download->head;
	const struct print_options options = { download->format, .print_flame = page_print };
	struct query query = query_of(question, parameters, &options);
	AUTO(query_result) struct query_result result = { 0 };
	return query_run(&query, &result, err) ?: report_print(&result, &options, out, err);
}

int answer_print(const struct question *question, struct answer_head *head, FILE *out,
		 struct wick_error *err)
{
	AUTO(parameters) struct parameters parameters = { 0 };
	*head = (struct answer_head){ JSON_TYPE };
	if (parameters_parse(&parameters, question->query, err) < 0)
		return err->code;
	if (!strcmp(question->route, "timeline"))
		return print_timeline(question, &parameters, out, err);
	if (!strcmp(question->route, "graph"))
		return print_graph(question, &parameters, out, err);
	return print_download(question, &parameters, head, out, err);
}
