/** @file The tables that each thread of a Firefox profile has to itself. */
#pragma once
#include "userspace/formats/json_stream.h"
#include "userspace/profile/model.h"

enum firefox_category {
	CATEGORY_OTHER,
	CATEGORY_NATIVE,
	CATEGORY_KERNEL,
	CATEGORY_JAVASCRIPT,
	CATEGORY_RUNTIME,
	CATEGORY_PROBE,
	CATEGORY_COUNT,
};

struct firefox_frame {
	int64_t address;
	wick_id function, line, column;
	int16_t inline_depth, category;
};

struct firefox_function {
	wick_id name, file, resource, line, is_js, zero;
};

struct firefox_resource {
	wick_id library, name;
};

/** Ids here count from 1, and the format's from 0. */
struct firefox_tables {
	const struct wick_profile *profile;
	const wick_id *library_of; /**< By mapping: its position in `libs` + 1, or 0. */
	struct strings strings;
	node_tree stacks;
	TABLE(struct firefox_frame) frames;
	TABLE(struct firefox_function) functions;
	TABLE(struct firefox_resource) resources;
	struct map stack_of; /* by the profile's stack */
	id_list pending, lines;
};

/** `*tables` has its first two members, and zeros. @return 0 or -ENOMEM. */
int firefox_tables_init(struct firefox_tables *tables);
void firefox_tables_drop(struct firefox_tables *tables);
/** Each gives an id or -ENOMEM. */
wick_id firefox_stack(struct firefox_tables *tables, wick_id stack);
wick_id firefox_string(struct firefox_tables *tables, const char *text);
/** As further members of the thread's object. */
void firefox_tables_print(const struct firefox_tables *tables, struct json_stream *json);
