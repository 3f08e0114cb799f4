#include "userspace/formats/firefox_tables.h"

#include "base/text.h"
#include "userspace/formats/threads.h"

int firefox_tables_init(struct firefox_tables *tables)
{
	return strings_init(&tables->strings)
		       ?: table_append(&tables->stacks, &(struct wick_node){ 0 })
		       ?: table_append(&tables->frames, &(struct firefox_frame){ 0 })
		       ?: table_append(&tables->functions, &(struct firefox_function){ 0 })
		       ?: table_append(&tables->resources, &(struct firefox_resource){ 0 });
}

void firefox_tables_drop(struct firefox_tables *tables)
{
	struct table *each[] = { &tables->stacks.table, &tables->frames.table,
				 &tables->functions.table, &tables->resources.table };
	for (size_t i = 0; i < ARRAY_LEN(each); i++) {
		table_unindex(each[i]);
		free(each[i]->items);
	}
	strings_drop(&tables->strings);
	map_drop(&tables->stack_of);
	vec_free(&tables->pending);
	vec_free(&tables->lines);
}

wick_id firefox_string(struct firefox_tables *tables, const char *text)
{
	return strings_intern(&tables->strings, text, strlen(text));
}

static enum firefox_category category_of(const struct wick_profile *profile, wick_id location,
					 const char *binary)
{
	switch (wick_location_kind(profile, location)) {
	case WICK_FRAME_KERNEL:
		return CATEGORY_KERNEL;
	case WICK_FRAME_SYNTHETIC:
		return CATEGORY_OTHER;
	case WICK_FRAME_RUNTIME:
		return strcmp(binary, "[runtime:javascript]") ? CATEGORY_RUNTIME
							      : CATEGORY_JAVASCRIPT;
	case WICK_FRAME_NATIVE:
	case WICK_FRAME_GO:
		break;
	}
	return CATEGORY_NATIVE;
}

/*
 * From the start of the file's first segment. wick's addresses are the file's own, where that start
 * is 0 or, for a fixed program, whole megabytes; linkers may shift later segments by a few pages.
 */
static int64_t relative_address(const struct wick_location *location,
				const struct wick_mapping *mapping)
{
	if (!location->address || location->address < mapping->start)
		return -1;
	uint64_t base = mapping->start - MIN(mapping->offset, mapping->start);
	if (base <= UINT32_MAX)
		base -= base % MIB;
	return location->address - base <= UINT32_MAX ? (int64_t)(location->address - base) : -1;
}

static wick_id frame_of(struct firefox_tables *tables, wick_id location_id, wick_id line_id,
			size_t inline_depth)
{
	const struct wick_profile *profile = tables->profile;
	const struct wick_location *location = &profile->locations.items[location_id];
	const struct wick_mapping *mapping = &profile->mappings.items[location->mapping];
	const struct wick_line *line = &profile->lines.items[line_id];
	const struct wick_function *source = &profile->functions.items[line->function];
	const char *binary = profile_text(profile, mapping->file);
	enum firefox_category category = category_of(profile, location_id, binary);
	struct firefox_resource resource = { tables->library_of[location->mapping] };
	if (resource.library)
		resource.name = firefox_string(tables, text_base_name(binary));
	char scratch[320];
	struct firefox_function function = {
		firefox_string(tables, frame_name(profile, location_id, line_id, scratch)),
		firefox_string(tables, profile_text(profile, source->file)),
		table_intern(&tables->resources, &resource),
		source->start_line,
		category == CATEGORY_JAVASCRIPT,
	};
	struct firefox_frame frame = { resource.library ? relative_address(location, mapping) : -1,
				       table_intern(&tables->functions, &function),
				       line->line,
				       line->column,
				       (int16_t)inline_depth,
				       (int16_t)category };
	if ((resource.name | function.name | function.file | function.resource | frame.function) <
	    0)
		return -ENOMEM;
	return table_intern(&tables->frames, &frame);
}

static wick_id push_location(struct firefox_tables *tables, wick_id callers, wick_id location)
{
	const struct wick_profile *profile = tables->profile;
	wick_id line = profile->locations.items[location].line;
	tables->lines.count = 0;
	do {
		if (vec_push(&tables->lines, line) < 0)
			return -ENOMEM;
	} while ((line = profile->lines.items[line].caller));
	id_list_reverse(&tables->lines);
	for (size_t depth = 0; callers >= 0 && depth < tables->lines.count; depth++) {
		wick_id frame = frame_of(tables, location, tables->lines.items[depth], depth);
		callers = frame < 0 ? frame : tree_push(&tables->stacks, callers, frame);
	}
	return callers;
}

wick_id firefox_stack(struct firefox_tables *tables, wick_id stack)
{
	const struct wick_node *nodes = tables->profile->stacks.items;
	wick_id known = 0;
	for (; stack && !(known = (wick_id)map_get(&tables->stack_of, stack));
	     stack = nodes[stack].parent)
		if (vec_push(&tables->pending, stack) < 0)
			return -ENOMEM;
	while (tables->pending.count) {
		stack = tables->pending.items[--tables->pending.count];
		known = push_location(tables, known, nodes[stack].item);
		if (known < 0 || map_put(&tables->stack_of, stack, known) < 0)
			return -ENOMEM;
	}
	return known;
}

/* A table's head, and its columns; `row` is each record in turn. */
#define TABLE_START(name, table)                                                                   \
	json_stream_raw(json, ",\"" name "\":{\"length\":%zu", (table).count - 1)
#define COLUMN(table, key, print)                                                                  \
	json_stream_column(json, key, i, (table).count - 1) {                                      \
		__attribute__((unused)) __auto_type row = &(table).items[i + 1];                   \
		print;                                                                             \
	}
#define NUMBERS(table, key, value) COLUMN(table, key, json_stream_integer(json, value))
#define NULLABLE(table, key, value) COLUMN(table, key, json_stream_index(json, value))
#define FLAGS(table, key, value) COLUMN(table, key, fputs((value) ? "true" : "false", json->out))

void firefox_tables_print(const struct firefox_tables *tables, struct json_stream *json)
{
	enum {
		RESOURCE_LIBRARY = 1
	};
	TABLE_START("stackTable", tables->stacks);
	NULLABLE(tables->stacks, "prefix", row->parent - 1)
	NUMBERS(tables->stacks, "frame", row->item - 1)
	json_stream_raw(json, "}");

	TABLE_START("frameTable", tables->frames);
	NUMBERS(tables->frames, "address", row->address)
	NUMBERS(tables->frames, "inlineDepth", row->inline_depth)
	NUMBERS(tables->frames, "category", row->category)
	NUMBERS(tables->frames, "subcategory", 0)
	NUMBERS(tables->frames, "func", row->function - 1)
	NULLABLE(tables->frames, "nativeSymbol", -1)
	NUMBERS(tables->frames, "innerWindowID", 0)
	NULLABLE(tables->frames, "line", row->line ?: -1)
	NULLABLE(tables->frames, "column", row->column ?: -1)
	json_stream_raw(json, "}");

	TABLE_START("funcTable", tables->functions);
	NUMBERS(tables->functions, "name", row->name)
	FLAGS(tables->functions, "isJS", row->is_js)
	FLAGS(tables->functions, "relevantForJS", false)
	NUMBERS(tables->functions, "resource", row->resource - 1)
	NULLABLE(tables->functions, "fileName", row->file ?: -1)
	NULLABLE(tables->functions, "lineNumber", row->line ?: -1)
	NULLABLE(tables->functions, "columnNumber", -1)
	json_stream_raw(json, "}");

	TABLE_START("resourceTable", tables->resources);
	NUMBERS(tables->resources, "lib", row->library - 1)
	NUMBERS(tables->resources, "name", row->name)
	NULLABLE(tables->resources, "host", -1)
	NUMBERS(tables->resources, "type", RESOURCE_LIBRARY)
	json_stream_raw(json, "},\"nativeSymbols\":{\"length\":0,\"address\":[],"
			      "\"functionSize\":[],\"libIndex\":[],\"name\":[]}");
	json_stream_column(json, "stringArray", i, tables->strings.list.count)
		json_stream_text(json, tables->strings.list.items[i].text);
}
