#include "userspace/ui/label_survey.h"

#include "userspace/query/label_filter.h"

/* Ids of traces or of short-lived processes never repeat. */
enum {
	MOST_VALUES_OF_KEY = 1000,
	MOST_VALUES = 8000,
	LISTED_VALUES_OF_KEY = 100,
};

static wick_id intern(struct label_survey *survey, const char *text)
{
	return strings_intern(&survey->texts, text, strlen(text));
}

static int add_label(struct label_survey *survey, const char *key, const char *value,
		     int64_t weight)
{
	uint64_t key_hash = hash_bytes(key, strlen(key));
	uint64_t hash = hash_word(key_hash, hash_bytes(value, strlen(value)));
	size_t position = map_get(&survey->positions, hash);
	if (position) {
		int64_t *sum = &survey->labels.items[position - 1].weight;
		*sum = add_saturating(*sum, weight);
		return 0;
	}
	size_t value_count = map_get(&survey->value_counts, key_hash);
	if (value_count == MOST_VALUES_OF_KEY || survey->labels.count == MOST_VALUES)
		return 0;
	struct surveyed_label label = { intern(survey, key), intern(survey, value), weight };
	if (label.key < 0 || label.value < 0)
		return -ENOMEM;
	return vec_push(&survey->labels, label)
		       ?: map_put(&survey->positions, hash, survey->labels.count)
		       ?: map_put(&survey->value_counts, key_hash, value_count + 1);
}

int label_survey_add(struct label_survey *survey, const struct wick_profile *profile, size_t type)
{
	AUTO(heap) int64_t *by_set = calloc(profile->label_sets.count, sizeof(int64_t));
	AUTO(heap) int64_t *by_label = calloc(profile->labels.count, sizeof(int64_t));
	if (!by_set || !by_label || (!survey->texts.list.count && strings_init(&survey->texts) < 0))
		return -ENOMEM;
	for (size_t i = 0; i < profile->samples.count; i++) {
		int64_t *sum = &by_set[profile->samples.items[i].labels];
		*sum = add_saturating(*sum, profile_values(profile, i)[type]);
	}
	for (size_t id = profile->label_sets.count; --id;) {
		struct wick_node node = profile->label_sets.items[id];
		by_set[node.parent] = add_saturating(by_set[node.parent], by_set[id]);
		by_label[node.item] = add_saturating(by_label[node.item], by_set[id]);
	}
	for (size_t id = 1; id < profile->labels.count; id++) {
		const struct wick_label *label = &profile->labels.items[id];
		char scratch[24];
		if (by_label[id] &&
		    add_label(survey, profile_text(profile, label->key),
			      label_value_text(profile, label, scratch), by_label[id]) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_labels(const void *left, const void *right)
{
	const struct surveyed_label *a = left, *b = right;
	return COMPARE(a->key, b->key) ?: COMPARE(b->weight, a->weight);
}

void label_survey_print(struct label_survey *survey, struct json_stream *json)
{
	vec_sort(&survey->labels, compare_labels);
	const struct string *texts = survey->texts.list.items;
	json_stream_raw(json, "[");
	for (size_t i = 0; i < survey->labels.count; i++) {
		const struct surveyed_label *label = &survey->labels.items[i];
		if (i >= LISTED_VALUES_OF_KEY && label[-LISTED_VALUES_OF_KEY].key == label->key)
			continue;
		json_stream_raw(json, "%s", i ? "," : "");
		json_stream_value(json,
				  json_pack("[s s I]", texts[label->key].text,
					    texts[label->value].text, (json_int_t)label->weight));
	}
	json_stream_raw(json, "]");
}

void label_survey_drop(struct label_survey *survey)
{
	strings_drop(&survey->texts);
	vec_free(&survey->labels);
	map_drop(&survey->positions);
	map_drop(&survey->value_counts);
}
