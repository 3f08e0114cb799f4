/** @file A call tree as the JSON that the page draws; page/graph.js reads it. */
#pragma once
#include "userspace/query/call_tree.h"
#include "userspace/ui/label_survey.h"

/** The query was `for_graph`. `labels` may be NULL. @return 0 or -ENOMEM. */
int graph_print(const struct call_tree *tree, struct label_survey *labels, FILE *out);
