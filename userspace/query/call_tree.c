#include "userspace/query/call_tree.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "userspace/query/label_filter.h"
#include "userspace/query/rare.h"

/* Inlined chains multiply the nodes of a profile, so they have a limit of their own. */
#define MAX_NODES ((size_t)1 << 26)

/* One side of a result, on its way into the tree. */
struct builder {
	struct call_tree *tree;
	const struct wick_profile *profile;
	uint32_t *runs;	  /* by location: where its frames start in `frames`, or 0 */
	id_list frames;	  /* runs of frames, outermost first, each ending in 0 */
	wick_id *groups;  /* by label set: a node, or 0 */
	wick_id *reached; /* by stack: its node below the group in `reached_from`, or 0 */
	wick_id *reached_from;
	id_list pending;
	VEC(char) name;
	wick_id *leaves; /* by sample */
	int64_t *totals; /* by stack, for a graph */
};

static void builder_drop(struct builder *builder)
{
	free(builder->runs);
	free(builder->groups);
	free(builder->reached);
	free(builder->reached_from);
	free(builder->leaves);
	free(builder->totals);
	vec_free(&builder->frames);
	vec_free(&builder->pending);
	vec_free(&builder->name);
}

static int name_append(struct builder *builder, const char *const *parts)
{
	for (; *parts; parts++) {
		size_t length = strlen(*parts);
		if (vec_reserve(&builder->name, length + 1) < 0)
			return -ENOMEM;
		memcpy(builder->name.items + builder->name.count, *parts, length);
		builder->name.count += length;
	}
	return 0;
}

#define NAME_APPEND(builder, ...) name_append(builder, (const char *[]){ __VA_ARGS__, NULL })

/* The frame for the name that has been put together. */
static wick_id frame_intern(struct builder *builder, struct frame frame)
{
	struct call_tree *tree = builder->tree;
	if (vec_reserve(&tree->frames, 1) < 0)
		return -ENOMEM;
	wick_id id =
		strings_intern(&tree->names, builder->name.items, EXCHANGE(builder->name.count, 0));
	if (id >= 0 && (size_t)id == tree->frames.count) {
		frame.name = tree->names.list.items[id].text;
		tree->frames.items[tree->frames.count++] = frame;
	}
	return id;
}

/* Named as pprof names its nodes, from whatever detail the granularity has left. */
static wick_id frame_of(struct builder *builder, wick_id location_id, const struct wick_line *line)
{
	const struct wick_profile *profile = builder->profile;
	const struct wick_location *location = &profile->locations.items[location_id];
	const struct wick_function *function = &profile->functions.items[line->function];
	struct frame frame = { .function = profile_text(profile,
							function->name ?: function->system_name),
			       .file = profile_text(profile, function->file),
			       .line = line->line,
			       .kind = wick_location_kind(profile, location_id) };
	bool hides_sources = builder->tree->result->hides_sources;
	const char *file = hides_sources ? "" : frame.file;
	char address[24] = "", position[32] = "";
	if (location->address)
		snprintf(address, sizeof(address), "%016" PRIx64 " ", location->address);
	if (line->line && !hides_sources)
		snprintf(position, sizeof(position), line->column ? ":%d:%d" : ":%d", line->line,
			 line->column);
	bool has_source = *file || *position;
	const char *binary = text_base_name(
		profile_text(profile, profile->mappings.items[location->mapping].file));
	int rc;
	if (has_source || *frame.function)
		rc = NAME_APPEND(builder, address, frame.function,
				 has_source && *frame.function ? " " : "", file, position);
	else if (*binary)
		rc = NAME_APPEND(builder, address, "[", binary, "]");
	else
		rc = NAME_APPEND(builder, address, "<unknown>");
	return rc ?: frame_intern(builder, frame);
}

/* @return where the location's frames start in `frames`, or -ENOMEM. */
static ssize_t frames_of(struct builder *builder, wick_id location)
{
	if (builder->runs[location])
		return builder->runs[location];
	const struct wick_profile *profile = builder->profile;
	id_list *frames = &builder->frames;
	size_t start = frames->count;
	wick_id line = profile->locations.items[location].line;
	do {
		wick_id frame = frame_of(builder, location, &profile->lines.items[line]);
		if (frame < 0 || vec_push(frames, frame) < 0)
			return -ENOMEM;
		line = profile->lines.items[line].caller;
	} while (line);
	id_list_reverse(&(id_list){ frames->items + start, frames->count - start });
	builder->runs[location] = start;
	return vec_push(frames, 0) ?: (ssize_t)start;
}

static wick_id group_of(struct builder *builder, wick_id labels)
{
	struct text_list keys = builder->tree->result->group_by;
	if (!keys.count || builder->groups[labels])
		return builder->groups[labels];
	for (size_t i = 0; i < keys.count; i++) {
		char scratch[24];
		const struct wick_label *label =
			wick_labels_find(builder->profile, labels, keys.items[i]);
		if (NAME_APPEND(builder, i ? " " : "", keys.items[i], "=",
				label ? label_value_text(builder->profile, label, scratch)
				      : "(none)") < 0)
			return -ENOMEM;
	}
	wick_id frame =
		frame_intern(builder, (struct frame){ "", "", "", .kind = WICK_FRAME_SYNTHETIC });
	return builder->groups[labels] =
		       frame < 0 ? frame : tree_push(&builder->tree->nodes, 0, frame);
}

static int cover_sources(struct call_tree *tree)
{
	while (tree->sources.count < tree->nodes.count)
		if (vec_push(&tree->sources, (struct call_source){ 0 }) < 0)
			return -ENOMEM;
	return 0;
}

/* `node` is the innermost of those that the leaf of `stack` gave. */
static int note_sources(struct builder *builder, wick_id stack, wick_id node)
{
	struct call_tree *tree = builder->tree;
	const struct wick_profile *profile = builder->profile;
	wick_id location = profile->stacks.items[stack].item;
	struct call_source source = { location, profile->locations.items[location].line,
				      (float)builder->totals[stack],
				      profile == tree->result->sides[SIDE_BASE].profile };
	if (cover_sources(tree) < 0)
		return -ENOMEM;
	do {
		struct call_source *known = &tree->sources.items[node];
		if (!known->location ||
		    (known->side == source.side && known->weight < source.weight))
			*known = source;
		node = tree->nodes.items[node].parent;
	} while ((source.line = profile->lines.items[source.line].caller));
	return 0;
}

static wick_id node_of(struct builder *builder, wick_id group, wick_id stack)
{
	const struct wick_node *stacks = builder->profile->stacks.items;
	node_tree *nodes = &builder->tree->nodes;
	for (; stack && !(builder->reached[stack] && builder->reached_from[stack] == group);
	     stack = stacks[stack].parent)
		if (vec_push(&builder->pending, stack) < 0)
			return -ENOMEM;
	wick_id node = stack ? builder->reached[stack] : group;
	while (builder->pending.count) {
		stack = builder->pending.items[--builder->pending.count];
		ssize_t at = frames_of(builder, stacks[stack].item);
		for (; at >= 0 && node >= 0 && builder->frames.items[at]; at++)
			node = tree_push(nodes, node, builder->frames.items[at]);
		if (at < 0 || node < 0 || nodes->count > MAX_NODES ||
		    (builder->totals && note_sources(builder, stack, node) < 0))
			return -ENOMEM;
		builder->reached[stack] = node;
		builder->reached_from[stack] = group;
	}
	return node;
}

/* Add the side's stacks to the tree. @return the node of each sample, or NULL. */
static wick_id *add_side(struct call_tree *tree, const struct wick_profile *profile)
{
	AUTO(builder)
	struct builder builder = { tree,
				   profile,
				   .runs = calloc(profile->locations.count, sizeof(uint32_t)),
				   .groups = calloc(profile->label_sets.count, sizeof(wick_id)),
				   .reached = calloc(profile->stacks.count, sizeof(wick_id)),
				   .reached_from = calloc(profile->stacks.count, sizeof(wick_id)),
				   .leaves = calloc(profile->samples.count + 1, sizeof(wick_id)) };
	if (!builder.runs || !builder.groups || !builder.reached || !builder.reached_from ||
	    !builder.leaves || vec_push(&builder.frames, 0) < 0)
		return NULL;
	if (tree->result->for_graph &&
	    !(builder.totals = stack_totals(profile, tree->result->sample_type)))
		return NULL;
	for (size_t i = 0; i < profile->samples.count; i++) {
		if (!profile_values(profile, i)[tree->result->sample_type])
			continue;
		wick_id group = group_of(&builder, profile->samples.items[i].labels);
		builder.leaves[i] =
			group < 0 ? group
				  : node_of(&builder, group, profile->samples.items[i].stack);
		if (builder.leaves[i] < 0)
			return NULL;
	}
	return MOVE(builder.leaves);
}

double call_tree_value(const struct call_tree *tree, const int64_t values[SIDE_COUNT])
{
	const struct query_side *sides = tree->result->sides;
	return (double)values[SIDE_MAIN] * sides[SIDE_MAIN].scale -
	       (double)values[SIDE_BASE] * sides[SIDE_BASE].scale;
}

static int compare_values(const struct call_tree *tree, const int64_t *a, const int64_t *b)
{
	return COMPARE(fabs(call_tree_value(tree, b)), fabs(call_tree_value(tree, a)));
}

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct call_tree *tree = context;
	wick_id a = *(const wick_id *)left, b = *(const wick_id *)right;
	return compare_values(tree, tree->weights[a].total, tree->weights[b].total)
		       ?: strcmp(call_tree_frame(tree, a)->name, call_tree_frame(tree, b)->name);
}

static void add_values(int64_t *into, const int64_t *from)
{
	for (int side = 0; side < SIDE_COUNT; side++)
		into[side] = add_saturating(into[side], from[side]);
}

static int link_nodes(struct call_tree *tree)
{
	AUTO(vec) id_list children = { 0 };
	for (wick_id node = (wick_id)tree->nodes.count - 1; node >= 0; node--) {
		struct call_links *links = &tree->links[node];
		if (links->first_child && tree->links[links->first_child].next_sibling) {
			for (wick_id child = EXCHANGE(links->first_child, 0); child;
			     child = tree->links[child].next_sibling)
				if (vec_push(&children, child) < 0)
					return -ENOMEM;
			qsort_r(children.items, children.count, sizeof(wick_id), compare_nodes,
				tree);
			while (children.count) {
				wick_id child = children.items[--children.count];
				tree->links[child].next_sibling =
					EXCHANGE(links->first_child, child);
			}
		}
		add_values(tree->weights[node].total, tree->weights[node].self);
		if (!node)
			break;
		wick_id parent = tree->nodes.items[node].parent;
		add_values(tree->weights[parent].total, tree->weights[node].total);
		links->next_sibling = EXCHANGE(tree->links[parent].first_child, node);
	}
	return 0;
}

int call_tree_build(struct call_tree *tree, const struct query_result *result)
{
	const struct wick_profile *first = result->sides[SIDE_MAIN].profile;
	const struct wick_profile *base = result->sides[SIDE_BASE].profile;
	tree->result = result;
	tree->type = profile_text(first, first->types.items[result->sample_type].type);
	tree->unit = profile_text(first, first->types.items[result->sample_type].unit);
	if (strings_init(&tree->names) < 0 ||
	    table_append(&tree->nodes, &(struct wick_node){ 0 }) < 0 ||
	    vec_push(&tree->frames, (struct frame){ "", "", "" }) < 0)
		return -ENOMEM;
	AUTO(heap) wick_id *main_leaves = add_side(tree, first);
	AUTO(heap) wick_id *base_leaves = base ? add_side(tree, base) : NULL;
	table_unindex(&tree->nodes.table);
	tree->weights = calloc(tree->nodes.count, sizeof(*tree->weights));
	tree->links = calloc(tree->nodes.count, sizeof(*tree->links));
	if (!main_leaves || (base && !base_leaves) || !tree->weights || !tree->links ||
	    (result->for_graph && cover_sources(tree) < 0))
		return -ENOMEM;
	for (int side = 0; side <= !!base; side++) {
		const struct wick_profile *profile = result->sides[side].profile;
		for (size_t i = 0; i < profile->samples.count; i++) {
			int64_t *self =
				&tree->weights[(side ? base_leaves : main_leaves)[i]].self[side];
			*self = add_saturating(*self,
					       profile_values(profile, i)[result->sample_type]);
		}
	}
	return link_nodes(tree);
}

void call_tree_drop(struct call_tree *tree)
{
	table_unindex(&tree->nodes.table);
	free(tree->nodes.items);
	free(tree->weights);
	free(tree->links);
	vec_free(&tree->sources);
	vec_free(&tree->frames);
	strings_drop(&tree->names);
}

wick_id call_tree_next(const struct call_tree *tree, wick_id top, wick_id node, bool descend,
		       size_t *depth)
{
	if (descend && tree->links[node].first_child) {
		++*depth;
		return tree->links[node].first_child;
	}
	for (; node != top; node = tree->nodes.items[node].parent, --*depth)
		if (tree->links[node].next_sibling)
			return tree->links[node].next_sibling;
	return 0;
}

struct frame_state {
	uint32_t row;  /* + 1 */
	uint32_t open; /* how often the frame is on the current path */
};

struct row_order {
	const struct call_tree *tree;
	bool by_total;
};

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct row_order *order = context;
	const struct call_tree *tree = order->tree;
	const struct ranked *a = left, *b = right;
	int by_self = compare_values(tree, a->weight.self, b->weight.self);
	int by_total = compare_values(tree, a->weight.total, b->weight.total);
	return (order->by_total ? by_total ?: by_self : by_self ?: by_total)
		       ?: strcmp(tree->frames.items[a->frame].name, tree->frames.items[b->frame].name);
}

int ranking_fill(struct ranking *ranking, const struct call_tree *tree, wick_id top, bool by_total)
{
	if (!ranking->states)
		ranking->states = calloc(tree->frames.count, sizeof(*ranking->states));
	if (!ranking->states)
		return -ENOMEM;
	vec_each(row, &ranking->rows)
		ranking->states[row->frame] = (struct frame_state){ 0 };
	ranking->rows.count = ranking->path.count = 0;
	size_t depth = 0;
	for (wick_id node = top; (node = call_tree_next(tree, top, node, true, &depth));) {
		while (ranking->path.count >= depth)
			ranking->states[ranking->path.items[--ranking->path.count]].open--;
		wick_id frame = tree->nodes.items[node].item;
		struct frame_state *state = &ranking->states[frame];
		if (vec_push(&ranking->path, frame) < 0 ||
		    (!state->row && vec_push(&ranking->rows, (struct ranked){ frame }) < 0))
			return -ENOMEM;
		state->row = state->row ?: ranking->rows.count;
		struct weight *weight = &ranking->rows.items[state->row - 1].weight;
		add_values(weight->self, tree->weights[node].self);
		if (!state->open++)
			add_values(weight->total, tree->weights[node].total);
	}
	if (ranking->rows.count)
		qsort_r(ranking->rows.items, ranking->rows.count, sizeof(struct ranked),
			compare_rows, &(struct row_order){ tree, by_total });
	return 0;
}

void ranking_drop(struct ranking *ranking)
{
	vec_free(&ranking->rows);
	vec_free(&ranking->path);
	free(ranking->states);
}
