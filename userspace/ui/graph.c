#include "userspace/ui/graph.h"

#include "userspace/query/print.h"

struct place {
	wick_id file, binary; /* in `paths` */
	int32_t line;
	int16_t kind, is_inlined;
};

struct graph {
	struct json_stream json;
	const struct call_tree *tree;
	id_list order, depths, places; /* of each node, depth first */
	struct strings paths;
	TABLE(struct place) known_places;
};

static void graph_drop(struct graph *graph)
{
	vec_free(&graph->order);
	vec_free(&graph->depths);
	vec_free(&graph->places);
	strings_drop(&graph->paths);
	table_unindex(&graph->known_places.table);
	free(graph->known_places.items);
}

static wick_id path_of(struct graph *graph, const struct wick_profile *profile, wick_id string)
{
	struct string path = profile->strings.list.items[string];
	return strings_intern(&graph->paths, path.text, path.length);
}

static wick_id place_of(struct graph *graph, wick_id node)
{
	struct call_source source = graph->tree->sources.items[node];
	const struct wick_profile *profile = graph->tree->result->sides[source.side].profile;
	const struct wick_line *line = &profile->lines.items[source.line];
	wick_id mapping = profile->locations.items[source.location].mapping;
	struct place place = {
		path_of(graph, profile, profile->functions.items[line->function].file),
		path_of(graph, profile, profile->mappings.items[mapping].file),
		line->line,
		(int16_t)(source.location ? wick_location_kind(profile, source.location)
					  : WICK_FRAME_SYNTHETIC),
		!!line->caller,
	};
	return place.file < 0 || place.binary < 0 ? -ENOMEM
						  : table_intern(&graph->known_places, &place);
}

static int list_nodes(struct graph *graph)
{
	size_t count = graph->tree->nodes.count, depth = 0;
	if (strings_init(&graph->paths) < 0 ||
	    table_append(&graph->known_places, &(struct place){ 0 }) < 0 ||
	    vec_reserve(&graph->order, count) < 0 || vec_reserve(&graph->depths, count) < 0 ||
	    vec_reserve(&graph->places, count) < 0)
		return -ENOMEM;
	wick_id node = 0;
	do {
		wick_id place = place_of(graph, node);
		if (place < 0 || vec_push(&graph->order, node) < 0 ||
		    vec_push(&graph->depths, (wick_id)depth) < 0 ||
		    vec_push(&graph->places, place) < 0)
			return -ENOMEM;
	} while ((node = call_tree_next(graph->tree, 0, node, true, &depth)));
	return 0;
}

static void print_side(struct graph *graph, int index)
{
	struct json_stream *json = &graph->json;
	const struct query_result *result = graph->tree->result;
	const struct query_side *side = &result->sides[index];
	json_stream_raw(json, "{\"scale\":%.17g,\"summary\":", side->scale);
	json_stream_value(json, side_json(side, result->sample_type));
	json_stream_raw(json, ",\"unnamed_stacks\":%" PRId64 ",\"unnamed_leaves\":%" PRId64,
			side->unnamed.with_any, side->unnamed.with_leaf);
	const struct unnamed_cause *causes = side->unnamed.causes.items;
	json_stream_column(json, "unnamed_causes", i, side->unnamed.causes.count)
		json_stream_value(json, json_pack("[s s I]", causes[i].binary, causes[i].why,
						  (json_int_t)causes[i].count));
	json_stream_column(json, "self", i, graph->order.count)
		json_stream_integer(json, graph->tree->weights[graph->order.items[i]].self[index]);
	json_stream_raw(json, "}");
}

int graph_print(const struct call_tree *tree, struct label_survey *labels, FILE *out)
{
	AUTO(graph) struct graph graph = { { out }, tree };
	if (list_nodes(&graph) < 0)
		return -ENOMEM;
	struct json_stream *json = &graph.json;
	const struct query_result *result = tree->result;
	json_stream_raw(json, "{\"type\":");
	json_stream_text(json, tree->type);
	json_stream_raw(json, ",\"unit\":");
	json_stream_text(json, tree->unit);
	struct unit_size size = unit_size_of(tree->unit);
	json_stream_raw(json,
			",\"quantity\":%d,\"factor\":%.17g,\"rate_ns\":%" PRId64
			",\"group_keys\":%zu",
			size.quantity, size.factor, result->rate_ns, result->group_by.count);
	json_stream_column(json, "warnings", i, result->warnings.count)
		json_stream_text(json, result->warnings.items[i]);
	json_stream_column(json, "sides", i, 1 + (size_t)query_is_diff(result))
		print_side(&graph, (int)i);
	json_stream_column(json, "depth", i, graph.order.count)
		json_stream_integer(json, graph.depths.items[i]);
	json_stream_column(json, "name", i, graph.order.count)
		json_stream_integer(json, tree->nodes.items[graph.order.items[i]].item);
	json_stream_column(json, "place", i, graph.order.count)
		json_stream_integer(json, graph.places.items[i]);
	json_stream_column(json, "names", i, tree->frames.count)
		json_stream_text(json, tree->frames.items[i].name);
	json_stream_column(json, "paths", i, graph.paths.list.count)
		json_stream_text(json, graph.paths.list.items[i].text);
	json_stream_column(json, "places", i, graph.known_places.count) {
		struct place place = graph.known_places.items[i];
		json_stream_raw(json, "[%d,%d,%d,%d,%d]", place.kind, place.binary, place.file,
				place.line, place.is_inlined);
	}
	if (labels) {
		json_stream_raw(json, ",\"labels\":");
		label_survey_print(labels, json);
	}
	json_stream_raw(json, "}");
	return json->has_failed ? -ENOMEM : 0;
}
