/* The formats for people: top and tree. */
#include <math.h>

#include "base/text.h"
#include "userspace/query/hottest.h"
#include "userspace/query/print.h"

#define TOP_ROWS 30
#define TOP_GROUPS 20
#define TOP_ROWS_IN_GROUP 5
#define TREE_SMALLEST_PERCENT 0.5
#define TREE_DEEPEST_INDENT 60

static void print_amount(const struct call_tree *tree, const int64_t *values, FILE *out)
{
	double value = call_tree_value(tree, values);
	fprintf(out, query_is_diff(tree->result) ? "%12s %+7.2f%% " : "%10s %6.2f%% ",
		amount_text(tree, value, true).text, amount_percent(tree, value));
}

static void print_heading(const struct call_tree *tree, const char *first, const char *second,
			  FILE *out)
{
	fprintf(out,
		query_is_diff(tree->result) ? "%12s %7s%% %12s %7s%%  name\n"
					    : "%10s %6s%% %10s %6s%%  name\n",
		first, first, second, second);
}

static int print_ranking(const struct call_tree *tree, struct ranking *ranking, wick_id top,
			 size_t limit, bool by_total, FILE *out)
{
	if (ranking_fill(ranking, tree, top, by_total) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < MIN(limit, ranking->rows.count); i++) {
		const struct ranked *row = &ranking->rows.items[i];
		print_amount(tree, row->weight.self, out);
		print_amount(tree, row->weight.total, out);
		fputs(top ? "   " : " ", out);
		text_print(out, tree->frames.items[row->frame].name);
		fputc('\n', out);
	}
	return 0;
}

static size_t row_limit(const struct print_options *options, size_t usual)
{
	return options->nodecount < 0 ? usual : (size_t)options->nodecount ?: SIZE_MAX;
}

static int print_groups(const struct call_tree *tree, const struct print_options *options,
			FILE *out)
{
	AUTO(ranking) struct ranking ranking = { 0 };
	size_t count = 0, limit = options->nodecount < 0 ? TOP_GROUPS : SIZE_MAX;
	for (wick_id group = tree->links[0].first_child; group;
	     group = tree->links[group].next_sibling) {
		if (count++ >= limit)
			continue;
		fprintf(out, "\n%*s", query_is_diff(tree->result) ? 22 : 19, "");
		print_amount(tree, tree->weights[group].total, out);
		fputc(' ', out);
		text_print(out, call_tree_frame(tree, group)->name);
		fputc('\n', out);
		if (print_ranking(tree, &ranking, group, row_limit(options, TOP_ROWS_IN_GROUP),
				  options->cum, out) < 0)
			return -ENOMEM;
	}
	if (count > limit)
		fprintf(out, "\n(%zu more groups; give --nodecount to see them all)\n",
			count - limit);
	return 0;
}

int top_print(const struct call_tree *tree, const struct print_options *options, FILE *out,
	      struct wick_error *err)
{
	if (!tree->links[0].first_child) {
		fputs("No samples.\n", out);
		return 0;
	}
	print_heading(tree, "flat", "cum", out);
	if (tree->result->group_by.count)
		return profile_error(err, print_groups(tree, options, out));
	AUTO(ranking) struct ranking ranking = { 0 };
	size_t limit = row_limit(options, TOP_ROWS);
	if (print_ranking(tree, &ranking, 0, limit, options->cum, out) < 0)
		return error_no_memory(err);
	if (options->nodecount < 0 && ranking.rows.count > limit)
		fprintf(out, "(%zu more; --nodecount 0 shows all)\n", ranking.rows.count - limit);
	return 0;
}

int hottest_print(const struct wick_profile *profile, size_t type, size_t count, FILE *out,
		  struct wick_error *err)
{
	AUTO(query_result) struct query_result result = { .sample_type = type };
	struct query_side *side = &result.sides[SIDE_MAIN];
	side->scale = 1;
	int rc = wick_profile_merge(&side->profile, profile,
				    WICK_MERGE_DROP_TIMESTAMPS | WICK_MERGE_DROP_LABELS, err);
	if (rc < 0)
		return rc;
	wick_profile_aggregate(side->profile, WICK_KEEP_FUNCTIONS | WICK_KEEP_INLINES);
	AUTO(call_tree) struct call_tree tree = { 0 };
	if (call_tree_build(&tree, &result) < 0)
		return error_no_memory(err);
	return top_print(&tree, &(struct print_options){ .nodecount = (int64_t)count }, out, err);
}

int tree_print(const struct call_tree *tree, const struct print_options *options, FILE *out,
	       struct wick_error *err)
{
	/* In a diff, changes that cancel out in a caller must not hide it. */
	AUTO(heap) double *largest = calloc(tree->nodes.count, sizeof(double));
	if (!largest)
		return error_no_memory(err);
	for (size_t node = tree->nodes.count; --node;) {
		double *parent = &largest[tree->nodes.items[node].parent];
		largest[node] =
			fmax(largest[node], fabs(call_tree_value(tree, tree->weights[node].total)));
		*parent = fmax(*parent, largest[node]);
	}
	print_heading(tree, "cum", "flat", out);
	size_t depth = 0, rows_left = row_limit(options, SIZE_MAX);
	bool is_shown = true;
	for (wick_id node = 0;
	     rows_left && (node = call_tree_next(tree, 0, node, is_shown, &depth));) {
		is_shown = !options->nodecount ||
			   amount_percent(tree, largest[node]) >= TREE_SMALLEST_PERCENT;
		if (!is_shown)
			continue;
		rows_left--;
		print_amount(tree, tree->weights[node].total, out);
		print_amount(tree, tree->weights[node].self, out);
		fprintf(out, "%*s", (int)MIN(depth, TREE_DEEPEST_INDENT), "");
		if (depth > TREE_DEEPEST_INDENT)
			fprintf(out, "%zu: ", depth);
		text_print(out, call_tree_frame(tree, node)->name);
		fputc('\n', out);
	}
	return 0;
}
