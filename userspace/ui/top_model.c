#include "userspace/ui/top_model.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const group_keys[] = { "pid", "comm" };

static void make_condition(const struct top_choice *choice, char *text, size_t size)
{
	const char *filter = choice->process_filter;
	if (choice->pid)
		snprintf(text, size, "pid=%" PRId64, choice->pid);
	else if (*filter && !filter[strspn(filter, "0123456789")])
		snprintf(text, size, "pid=%s", filter);
	else if (*filter)
		for (size_t at = snprintf(text, size, "comm~(?i)"); *filter; filter++)
			at += snprintf(text + at, size - at,
				       (uint8_t)*filter < 0x80 ? "\\x%02x" : "%c",
				       (uint8_t)*filter);
}

/* Counts come first, and say the same as the type after them. */
static size_t type_after(const struct wick_profile *profile, size_t steps)
{
	size_t first = profile->types.count > 1;
	return first + steps % (profile->types.count - first);
}

static int list_processes(struct top_model *model, bool *is_group)
{
	const struct call_tree *tree = &model->tree;
	for (wick_id node = tree->links[0].first_child; node;
	     node = tree->links[node].next_sibling) {
		const char *name = call_tree_frame(tree, node)->name; /* "pid=N comm=NAME" */
		is_group[tree->nodes.items[node].item] = true;
		struct top_row row = { strchr(strchr(name, ' '), '=') + 1, 0,
				       tree->weights[node].total[SIDE_MAIN],
				       strtoll(strchr(name, '=') + 1, NULL, 10) };
		if (vec_push(&model->processes, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int list_functions(struct top_model *model, const struct top_choice *choice,
			  const bool *is_group)
{
	AUTO(ranking) struct ranking ranking = { 0 };
	if (ranking_fill(&ranking, &model->tree, 0, choice->by_total) < 0)
		return -ENOMEM;
	vec_each(ranked, &ranking.rows) {
		const struct frame *frame = &model->tree.frames.items[ranked->frame];
		struct top_row row = { frame->name, ranked->weight.self[SIDE_MAIN],
				       ranked->weight.total[SIDE_MAIN], .kind = frame->kind };
		if (!is_group[ranked->frame] && strcasestr(frame->name, choice->function_filter) &&
		    vec_push(&model->functions, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* @return the node above the chain of callees that ends in `node`; or 0 if it is another chain. */
static wick_id caller_of(const struct call_tree *tree, const struct top_choice *choice,
			 wick_id node)
{
	vec_each(callee, &choice->callees) {
		if (strcmp(call_tree_frame(tree, node)->name, *callee) != 0)
			return 0;
		node = tree->nodes.items[node].parent;
	}
	return node;
}

static int compare_rows(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	return COMPARE(b->total, a->total) ?: strcmp(a->name, b->name);
}

/* Of the outermost call, so that recursion counts once. */
static int list_callers(struct top_model *model, const struct top_choice *choice,
			const bool *is_group)
{
	const struct call_tree *tree = &model->tree;
	AUTO(heap) struct top_row *by_frame = calloc(tree->frames.count, sizeof(*by_frame));
	if (!by_frame)
		return -ENOMEM;
	size_t depth = 0;
	for (wick_id node = 0, caller = 0;
	     (node = call_tree_next(tree, 0, node, !caller, &depth));) {
		if (!(caller = caller_of(tree, choice, node)))
			continue;
		wick_id frame = tree->nodes.items[caller].item;
		struct top_row *row = &by_frame[is_group[frame] ? 0 : frame];
		row->self += tree->weights[node].self[SIDE_MAIN];
		row->total += tree->weights[node].total[SIDE_MAIN];
		model->callee_total += tree->weights[node].total[SIDE_MAIN];
	}
	for (size_t frame = 0; frame < tree->frames.count; frame++) {
		struct top_row row = by_frame[frame];
		row.is_root = !frame;
		row.name = frame ? tree->frames.items[frame].name : "(no caller)";
		row.kind = frame ? tree->frames.items[frame].kind : WICK_FRAME_SYNTHETIC;
		if (row.total && vec_push(&model->functions, row) < 0)
			return -ENOMEM;
	}
	vec_sort(&model->functions, compare_rows);
	return 0;
}

int top_model_fill(struct top_model *model, struct wick_profile **recent,
		   const struct top_choice *choice, struct wick_error *err)
{
	char condition[4 * TOP_FILTER_SIZE + 16] = "", type[24];
	make_condition(choice, condition, sizeof(condition));
	snprintf(type, sizeof(type), "%zu", type_after(*recent, choice->type_steps));
	const struct query query = { .main.profile = recent,
				     .sample_type = type,
				     .where = { &(const char *){ condition }, !!*condition },
				     .group_by = { group_keys, ARRAY_LEN(group_keys) },
				     .no_kernel = choice->hides_kernel };
	int rc = query_run(&query, &model->result, err)
			 ?: profile_error(err, call_tree_build(&model->tree, &model->result));
	if (rc < 0)
		return rc;
	model->total = model->tree.weights[0].total[SIDE_MAIN];
	AUTO(heap) bool *is_group = calloc(model->tree.frames.count, sizeof(bool));
	if (!is_group || list_processes(model, is_group) < 0 ||
	    (choice->callees.count ? list_callers : list_functions)(model, choice, is_group) < 0)
		return error_no_memory(err);
	return 0;
}

void top_model_drop(struct top_model *model)
{
	vec_free(&model->processes);
	vec_free(&model->functions);
	call_tree_drop(&model->tree);
	query_result_drop(&model->result);
	*model = (struct top_model){ 0 };
}
