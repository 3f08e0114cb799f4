/* The summary and the ranking, for scripts. docs/report.md lists the fields. */
#include <jansson.h>
#include <math.h>

#include "userspace/query/moment.h"
#include "userspace/query/print.h"

/* Jansson's calls take over the value that they are given, and fail if it or its holder is NULL. */
static json_t *checked(json_t *holder, int rc)
{
	if (!rc)
		return holder;
	json_decref(holder);
	return NULL;
}

static json_t *appended(json_t *array, json_t *item)
{
	return checked(array, json_array_append_new(array, item));
}

static json_t *with(json_t *object, const char *key, json_t *value)
{
	return checked(object, json_object_set_new(object, key, value));
}

static json_t *span_json(struct span span)
{
	return json_pack("{ss ss sI sI}", "start", moment_text(span.start_ns).text, "end",
			 moment_text(span.end_ns).text, "start_ns", (json_int_t)span.start_ns,
			 "end_ns", (json_int_t)span.end_ns);
}

json_t *side_json(const struct query_side *side, size_t type)
{
	const struct wick_profile *profile = side->profile;
	json_t *hosts = json_array(), *gaps = json_array();
	json_t *counters = json_object(), *cut = json_object();
	vec_each(fact, &profile->facts) {
		const char *key = profile_text(profile, fact->key);
		if (!fact->text)
			counters = with(counters, key, json_integer(fact->count));
		else if (!strcmp(key, "host"))
			hosts = appended(hosts, json_string(profile_text(profile, fact->text)));
	}
	vec_each(gap, &side->gaps)
		gaps = appended(gaps, span_json(*gap));
	vec_each(end, &side->cut_stacks)
		cut = with(cut, end->reason, json_integer(end->count));
	return json_pack("{so sI so so sI sI sI sI so sI so}", "hosts", hosts, "files",
			 (json_int_t)side->file_count, "range",
			 side->range.end_ns ? span_json(side->range) : json_null(), "gaps", gaps,
			 "recorded_ns", (json_int_t)side->covered_ns, "total",
			 (json_int_t)profile_total(profile, type), "unfiltered_total",
			 (json_int_t)side->unfiltered_total, "stacks",
			 (json_int_t)side->stack_count, "cut_stacks", cut, "lost",
			 (json_int_t)wick_fact_count(profile, "lost."), "counters", counters);
}

static json_t *weight_json(const struct call_tree *tree, const char *name,
			   const struct weight *weight)
{
	json_t *row =
		json_pack("{ss sI sI}", "name", name, "flat", (json_int_t)weight->self[SIDE_MAIN],
			  "cum", (json_int_t)weight->total[SIDE_MAIN]);
	if (!query_is_diff(tree->result))
		return row;
	row = with(row, "base_flat", json_integer(weight->self[SIDE_BASE]));
	row = with(row, "base_cum", json_integer(weight->total[SIDE_BASE]));
	row = with(row, "flat_change",
		   json_integer(truncate_saturating(round(call_tree_value(tree, weight->self)))));
	return with(row, "cum_change",
		    json_integer(truncate_saturating(round(call_tree_value(tree, weight->total)))));
}

static json_t *ranking_json(const struct call_tree *tree, struct ranking *ranking, wick_id top,
			    const struct print_options *options)
{
	json_t *rows = ranking_fill(ranking, tree, top, options->cum) < 0 ? NULL : json_array();
	size_t limit = options->nodecount > 0 ? (size_t)options->nodecount : SIZE_MAX;
	for (size_t i = 0; rows && i < MIN(limit, ranking->rows.count); i++) {
		const struct ranked *row = &ranking->rows.items[i];
		rows = appended(
			rows, weight_json(tree, tree->frames.items[row->frame].name, &row->weight));
	}
	return rows;
}

static json_t *groups_json(const struct call_tree *tree, struct ranking *ranking,
			   const struct print_options *options)
{
	json_t *groups = json_array();
	for (wick_id node = tree->links[0].first_child; node;
	     node = tree->links[node].next_sibling) {
		json_t *group =
			weight_json(tree, call_tree_frame(tree, node)->name, &tree->weights[node]);
		groups = appended(groups, with(group, "functions",
					       ranking_json(tree, ranking, node, options)));
	}
	return groups;
}

int json_print(const struct call_tree *tree, const struct print_options *options, FILE *out,
	       struct wick_error *err)
{
	const struct query_result *result = tree->result;
	json_t *report = side_json(&result->sides[SIDE_MAIN], result->sample_type);
	report = with(report, "type", json_string(tree->type));
	report = with(report, "unit", json_string(tree->unit));
	if (query_is_diff(result)) {
		json_t *base = side_json(&result->sides[SIDE_BASE], result->sample_type);
		report = with(report, "scale", json_real(result->sides[SIDE_MAIN].scale));
		report = with(report, "base",
			      with(base, "scale", json_real(result->sides[SIDE_BASE].scale)));
	}
	AUTO(ranking) struct ranking ranking = { 0 };
	if (result->group_by.count)
		report = with(report, "groups", groups_json(tree, &ranking, options));
	else
		report = with(report, "functions", ranking_json(tree, &ranking, 0, options));
	if (!report)
		return error_no_memory(err);
	/* ASCII, so that no name can reach a terminal as a control character. */
	int rc = json_dumpf(report, out, JSON_INDENT(1) | JSON_ENSURE_ASCII);
	json_decref(report);
	fputc('\n', out);
	return rc < 0 && !ferror(out) ? error_no_memory(err) : 0;
}
