#include "userspace/runtimes/trace/process_context.h"

#include "userspace/formats/protobuf.h"
#include "userspace/process/procfs.h"

enum {
	HEADER_VERSION = 2,
	MAX_PAYLOAD_SIZE = 64 << 10,
	READ_ATTEMPTS = 3,
};

/* Field numbers. The lists of Resource and ArrayValue are both field 1. */
enum {
	CONTEXT_RESOURCE = 1,
	CONTEXT_ATTRIBUTE = 2,
	LIST_ITEM = 1,
	PAIR_KEY = 1,
	PAIR_VALUE = 2,
	VALUE_STRING = 1,
	VALUE_INT = 3,
	VALUE_ARRAY = 5,
};

struct header {
	char signature[8];
	uint32_t version, payload_size;
	uint64_t published_ns, payload;
};

/* Other attributes may hold a command line or claim a container, so they are not taken. */
static const char *const resource_labels[][2] = {
	{ "service.name", "service_name" },
	{ "service.namespace", "service_namespace" },
	{ "service.version", "service_version" },
	{ "deployment.environment.name", "service_environment" },
};

/* The last field with this number, or zeros. */
static struct proto_field field_of(struct reader message, uint64_t id)
{
	struct proto_field found = { 0 };
	for (struct proto_field field; proto_next(&message, &field);)
		if (field.id == id)
			found = field;
	return found;
}

static bool text_is(struct reader text, const char *wanted)
{
	return text.size == strlen(wanted) && !memcmp(text.data, wanted, text.size);
}

static void parse_resource(struct reader resource, struct label_set *labels)
{
	for (struct proto_field pair; proto_next(&resource, &pair);) {
		struct reader key = field_of(pair.bytes, PAIR_KEY).bytes;
		struct reader text =
			field_of(field_of(pair.bytes, PAIR_VALUE).bytes, VALUE_STRING).bytes;
		for (size_t i = 0; i < ARRAY_LEN(resource_labels); i++)
			if (pair.id == LIST_ITEM && text.size &&
			    text_is(key, resource_labels[i][0]))
				label_set_add_n(labels, resource_labels[i][1],
						(const char *)text.data, text.size);
	}
}

static bool parse_keys(struct reader array, struct process_context *out)
{
	out->key_text.count = out->key_starts.count = 0;
	struct proto_field item;
	while (out->key_starts.count < MAX_CONTEXT_KEYS && proto_next(&array, &item)) {
		if (item.id != LIST_ITEM)
			continue;
		struct reader name = field_of(item.bytes, VALUE_STRING).bytes;
		if (vec_push(&out->key_starts, out->key_text.count) < 0 ||
		    vec_reserve(&out->key_text, name.size + 1) < 0)
			return false;
		if (name.size)
			memcpy(out->key_text.items + out->key_text.count, name.data, name.size);
		out->key_text.count += name.size;
		out->key_text.items[out->key_text.count++] = '\0';
	}
	return !array.failed;
}

static enum thread_schema schema_named(struct reader name)
{
	if (text_is(name, "tls_v1") || text_is(name, "tlsdesc_v1_dev"))
		return SCHEMA_TLS;
	return text_is(name, "go_pprof_labels_v1") ? SCHEMA_GO : SCHEMA_UNKNOWN;
}

static bool parse_attribute(struct reader pair, struct process_context *out)
{
	struct reader key = field_of(pair, PAIR_KEY).bytes;
	struct reader value = field_of(pair, PAIR_VALUE).bytes;
	if (text_is(key, "threadlocal.schema_version"))
		out->schema = schema_named(field_of(value, VALUE_STRING).bytes);
	else if (text_is(key, "wick.threadlocal_offset"))
		out->static_offset = (int64_t)field_of(value, VALUE_INT).number;
	else if (text_is(key, "threadlocal.attribute_key_map"))
		return parse_keys(field_of(value, VALUE_ARRAY).bytes, out);
	return true;
}

bool process_context_parse(struct reader payload, struct process_context *out)
{
	for (struct proto_field field; proto_next(&payload, &field);) {
		if (field.id == CONTEXT_RESOURCE)
			parse_resource(field.bytes, &out->labels);
		else if (field.id == CONTEXT_ATTRIBUTE && !parse_attribute(field.bytes, out))
			return false;
	}
	return !payload.failed;
}

static int note_header(const struct kernel_mapping *mapping, void *address)
{
	if (!text_starts_with(mapping->path, "[anon_shmem:OTEL_CTX]") &&
	    !text_starts_with(mapping->path, "[anon:OTEL_CTX]") &&
	    !text_starts_with(mapping->path, "/memfd:OTEL_CTX"))
		return 0;
	*(uint64_t *)address = mapping->start;
	return 1;
}

bool process_context_find(struct process_context *context, const struct target_memory *memory)
{
	/* By the sampled thread, as the first may have ended; but that may have too. */
	if (proc_maps_read(memory->tid, note_header, &context->address) < 0 &&
	    memory->tid != memory->pid)
		proc_maps_read(memory->pid, note_header, &context->address);
	return context->address;
}

static bool read_header(const struct process_context *context, struct target_memory *memory,
			struct header *out)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	bool is_read = target_read(memory, context->address, out, sizeof(*out));
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return is_read && !memcmp(out->signature, "OTEL_CTX", sizeof(out->signature)) &&
	       out->version == HEADER_VERSION && out->payload_size <= MAX_PAYLOAD_SIZE;
}

bool process_context_update(struct process_context *context, struct target_memory *memory)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		struct header before, after;
		if (!read_header(context, memory, &before)) {
			context->address = 0;
			return false;
		}
		if (before.published_ns && before.published_ns == context->published_ns)
			return false;
		AUTO(heap) uint8_t *payload = malloc(before.payload_size + 1);
		if (!before.published_ns || !payload ||
		    !target_read(memory, before.payload, payload, before.payload_size) ||
		    !read_header(context, memory, &after) ||
		    after.published_ns != before.published_ns)
			continue;
		AUTO(process_context) struct process_context other = { context->address };
		bool is_sound =
			process_context_parse(reader_of(payload, before.payload_size), &other);
		if (is_sound)
			other = EXCHANGE(*context, other);
		context->published_ns = before.published_ns;
		return is_sound;
	}
	return false;
}

void process_context_drop(struct process_context *context)
{
	label_set_drop(&context->labels);
	vec_free(&context->key_text);
	vec_free(&context->key_starts);
	*context = (struct process_context){ 0 };
}
