/** @file What `wick top` lists, worked out from the last few windows by one query. */
#pragma once
#include "userspace/query/call_tree.h"

enum {
	TOP_FILTER_SIZE = 128
};

struct top_choice {
	char process_filter[TOP_FILTER_SIZE]; /**< Part of a name, or a whole PID. */
	char function_filter[TOP_FILTER_SIZE];
	int64_t pid;	     /**< Or 0 for all. */
	VEC(char *) callees; /**< If any, list the callers of the last, on its way to the first. */
	size_t type_steps;   /**< On from the usual sample type. */
	bool by_total, hides_kernel;
};

struct top_row {
	const char *name;
	int64_t self, total;
	int64_t pid;
	enum wick_frame_kind kind;
	bool is_root; /**< It stands for the lack of a caller. */
};
typedef VEC(struct top_row) top_rows;

/** All zeros is empty. */
struct top_model {
	struct query_result result;
	struct call_tree tree;
	top_rows processes, functions;
	int64_t total, callee_total;
};

/** Takes `*recent` over. `*model` starts empty. */
int top_model_fill(struct top_model *model, struct wick_profile **recent,
		   const struct top_choice *choice, struct wick_error *err);
/** Leaves it empty. */
void top_model_drop(struct top_model *model);
