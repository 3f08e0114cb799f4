/**
 * @file A result as one tree of named frames, with inlined calls spelled out and both sides of a
 * diff together. Frames are the same when their names are, whatever binary they came from.
 */
#pragma once
#include "userspace/query/query.h"

struct frame {
	const char *name; /**< As shown, such as "parse" or "parse main.c:12". */
	const char *function,
		*file; /**< The first that bore this name; in the result's profiles. */
	int32_t line;
	enum wick_frame_kind kind;
};

/** Values are not scaled. */
struct weight {
	int64_t self[SIDE_COUNT], total[SIDE_COUNT];
};

struct call_source {
	wick_id location, line;
	float weight;
	int side;
};

/** Node 0 is the root. With group_by, its children are groups, named "key=value key=value". */
struct call_tree {
	const struct query_result *result;
	node_tree nodes; /**< Items are frames. */
	struct weight *weights;
	struct call_links {
		wick_id first_child, next_sibling; /**< Heaviest first. */
	} * links;
	/** For a graph: where the heaviest stack through each node was, in its side's profile. */
	VEC(struct call_source) sources;
	VEC(struct frame) frames;
	struct strings names; /**< A frame's id is that of its name. */
	const char *type, *unit;
};

/** `*tree` starts as zeros, borrows from `result`, and is dropped even after a failure. */
int call_tree_build(struct call_tree *tree, const struct query_result *result);
void call_tree_drop(struct call_tree *tree);

/** A pair of values as one: in a diff, the scaled change. */
double call_tree_value(const struct call_tree *tree, const int64_t values[SIDE_COUNT]);
/** The node after `node` in depth-first order, staying below `top`; or 0. Adjusts `*depth`. */
wick_id call_tree_next(const struct call_tree *tree, wick_id top, wick_id node, bool descend,
		       size_t *depth);

static inline const struct frame *call_tree_frame(const struct call_tree *tree, wick_id node)
{
	return &tree->frames.items[tree->nodes.items[node].item];
}

/** Totals by frame. A frame that recurses counts once for each sample. */
struct ranking {
	VEC(struct ranked {
		wick_id frame;
		struct weight weight;
	})
	rows;
	struct frame_state *states; /* scratch, by frame */
	id_list path;
};

/** Rank the frames below `top`, by their own weight or else the total. May be called again. */
int ranking_fill(struct ranking *ranking, const struct call_tree *tree, wick_id top, bool by_total);
void ranking_drop(struct ranking *ranking);
