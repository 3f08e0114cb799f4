#include "userspace/runtimes/trace/span_labels.h"

enum {
	MAX_SPAN_LABELS = 32,
	SPAN_ID_DIGITS = 16
};

/* The specification names neither. Both lists are in order of preference. */
static const char *const root_span_keys[] = { "local_root_span_id", "datadog.local_root_span_id",
					      NULL };
static const char *const endpoint_keys[] = { "endpoint",   "datadog.trace_endpoint",
					     "http.route", "http_route",
					     "rpc.method", NULL };

struct attribute {
	const char *key, *value;
	uint8_t size;
};

struct attributes {
	struct attribute items[MAX_SPAN_LABELS];
	size_t count;
};

static void parse_attributes(struct reader bytes, const struct process_context *process,
			     struct attributes *out)
{
	out->count = 0;
	while (reader_left(&bytes)) {
		struct attribute next = { process_context_key(process, reader_u8(&bytes)) };
		next.size = reader_u8(&bytes);
		next.value = (const char *)reader_take(&bytes, next.size);
		size_t at = 0; /* the last of a key counts */
		while (at < out->count && out->items[at].key != next.key)
			at++;
		if (!next.value || !*next.key || at == MAX_SPAN_LABELS)
			continue;
		out->items[at] = next;
		out->count += at == out->count;
	}
}

static const struct attribute *attribute_of(const struct attributes *attributes,
					    const char *const *keys)
{
	for (; *keys; keys++)
		for (size_t i = 0; i < attributes->count; i++)
			if (attributes->items[i].size && !strcmp(attributes->items[i].key, *keys))
				return &attributes->items[i];
	return NULL;
}

/* Or 0. */
static uint64_t parse_span_id(const struct attribute *attribute)
{
	char digits[SPAN_ID_DIGITS + 1] = "";
	if (attribute && attribute->size == SPAN_ID_DIGITS)
		memcpy(digits, attribute->value, SPAN_ID_DIGITS);
	return strspn(digits, "0123456789abcdefABCDEF") == SPAN_ID_DIGITS
		       ? strtoull(digits, NULL, 16)
		       : 0;
}

static wick_id add_id(struct frame_sink *sink, wick_id labels, const char *key, const uint8_t *id,
		      size_t size)
{
	char hex[33];
	text_hex(hex, id, size);
	return hex[strspn(hex, "0")]
		       ? runtime_label_add(sink, labels, key, strlen(key), hex, 2 * size)
		       : labels;
}

/* The profile has one name for a root span, so the first process that shows it in a window owns it.
 */
static bool claim_root_span(struct frame_sink *sink, uint64_t root_span, uint64_t owner)
{
	uint64_t key = hash_word(hash_word(0, NOTE_TRACE), root_span);
	uint64_t known = map_get(&sink->frames, key);
	return known ? known == owner : map_put(&sink->frames, key, owner) == 0;
}

/* Requests are seen only through their samples, so each is counted at its first. */
static void name_root_span(struct frame_sink *sink, uint64_t root_span,
			   const struct attribute *endpoint)
{
	uint64_t key = hash_word(hash_bytes(endpoint->value, endpoint->size), root_span);
	if (map_get(&sink->frames, key) || map_put(&sink->frames, key, 1) < 0)
		return;
	char name[UINT8_MAX + 1] = "";
	memcpy(name, endpoint->value, endpoint->size);
	if (wick_endpoint_set(sink->profile, root_span, name) == 0)
		wick_endpoint_count(sink->profile, name, 1);
}

wick_id span_labels_add(struct frame_sink *sink, wick_id labels, const struct trace_note *note,
			const struct process_context *process, uint64_t owner)
{
	const struct thread_context *context = &note->context;
	struct attributes attributes;
	parse_attributes(reader_of(note->attributes, context->attributes_size), process,
			 &attributes);
	const struct attribute *root = attribute_of(&attributes, root_span_keys);
	for (const struct attribute *item = attributes.items;
	     item < attributes.items + attributes.count; item++)
		if (item != root && strcmp(item->key, "trace_id") != 0 &&
		    strcmp(item->key, "span_id") != 0)
			labels = runtime_label_add(sink, labels, item->key, strlen(item->key),
						   item->value, item->size);
	labels = add_id(sink, labels, "trace_id", context->trace_id, sizeof(context->trace_id));
	labels = add_id(sink, labels, "span_id", context->span_id, sizeof(context->span_id));

	uint64_t root_span = parse_span_id(root);
	if (!root_span || !claim_root_span(sink, root_span, owner))
		return labels;
	const struct attribute *endpoint = attribute_of(&attributes, endpoint_keys);
	if (endpoint)
		name_root_span(sink, root_span, endpoint);
	wick_id more = wick_labels_add_number(sink->profile, labels,
					      wick_string(sink->profile, WICK_KEY_ROOT_SPAN),
					      (int64_t)root_span, 0);
	return more == -EEXIST ? labels : more;
}
