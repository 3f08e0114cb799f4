/* pprof output. The model's ids are written as they are, so nothing is looked up. */
#include "userspace/formats/output.h"
#include "userspace/formats/pprof_fields.h"
#include "userspace/formats/protobuf.h"
#include "userspace/profile/model.h"

/* Room for any message that PROTO_NUMBERS makes. */
#define RECORD_MAX ((size_t)128)

/* A label's bytes, at the end of a slot, so that a set is copied backwards a slot at a time. */
struct encoded_label {
	uint8_t size;
	uint8_t bytes[31];
};

struct writer {
	const struct wick_profile *profile;
	struct output *output;
	struct encoded_label *labels;
	uint8_t *label_bytes; /* scratch for a set */
	size_t label_room;
	byte_list stack_bytes; /* of `stack` */
	wick_id stack;
	byte_list location_bytes;
	uint64_t timestamp_key, endpoint_key, first_fact; /* strings after the profile's own */
};

static void writer_drop(struct writer *writer)
{
	free(writer->labels);
	free(writer->label_bytes);
	vec_free(&writer->stack_bytes);
	vec_free(&writer->location_bytes);
}

#define WRITE_NUMBERS(writer, field, ...)                                                          \
	do {                                                                                       \
		uint8_t *at_ = output_reserve((writer)->output, RECORD_MAX);                       \
		if (at_)                                                                           \
			output_commit((writer)->output, PROTO_NUMBERS(at_, field, __VA_ARGS__));   \
	} while (0)

static void write_number(struct writer *writer, unsigned field, uint64_t value)
{
	uint8_t *at = output_reserve(writer->output, PROTO_FIELD_MAX);
	if (at)
		output_commit(writer->output, proto_number(at, field, value));
}

static void write_bytes(struct writer *writer, unsigned field, const void *bytes, size_t size)
{
	uint8_t *at = output_reserve(writer->output, PROTO_FIELD_MAX + size);
	if (at)
		output_commit(writer->output, proto_bytes(at, field, bytes, size));
}

static int encode_labels(struct writer *writer)
{
	const struct wick_profile *profile = writer->profile;
	writer->labels = calloc(profile->labels.count, sizeof(*writer->labels));
	if (!writer->labels)
		return -ENOMEM;
	for (size_t id = 1; id < profile->labels.count; id++) {
		struct wick_label label = profile->labels.items[id];
		/* pprof drops a 0 without a unit. The key is the unit that it would infer. */
		if (!label.text && !label.number && !label.unit)
			label.unit = label.key;
		uint8_t bytes[RECORD_MAX];
		size_t size = PROTO_NUMBERS(bytes, SAMPLE_LABEL, label.key, label.text,
					    label.number, label.unit) -
			      bytes;
		struct encoded_label *encoded = &writer->labels[id];
		encoded->size = size;
		memcpy(encoded->bytes + sizeof(encoded->bytes) - size, bytes, size);
	}
	return 0;
}

/* @return the size of the set's bytes, which end at label_bytes + label_room; or -ENOMEM. */
static ssize_t encode_label_set(struct writer *writer, wick_id set)
{
	size_t size = 0;
	uint8_t *end = writer->label_bytes + writer->label_room;
	tree_each(node, &writer->profile->label_sets, set) {
		const struct encoded_label *label = &writer->labels[node->item];
		if (size + sizeof(*label) > writer->label_room) {
			writer->label_room *= 2;
			free(EXCHANGE(writer->label_bytes, malloc(writer->label_room)));
			return writer->label_bytes ? encode_label_set(writer, set) : -ENOMEM;
		}
		memcpy(end - size - sizeof(*label), label, sizeof(*label));
		size += label->size;
	}
	return (ssize_t)size;
}

static int encode_stack(struct writer *writer, wick_id stack)
{
	const struct wick_node *nodes = writer->profile->stacks.items;
	byte_list *bytes = &writer->stack_bytes;
	writer->stack = stack;
	bytes->count = 0;
	while (stack) {
		if (vec_reserve(bytes, 64 * PROTO_FIELD_MAX) < 0)
			return -ENOMEM;
		uint8_t *at = bytes->items + bytes->count;
		for (int i = 0; i < 64 && stack; i++, stack = nodes[stack].parent) {
			uint32_t id = nodes[stack].item;
			if (id >= 1 << 14) {
				at = proto_varint(at, id);
				continue;
			}
			bool is_long = id >= 0x80; /* unpredictable, so no branch */
			at[0] = id | is_long << 7;
			at[1] = id >> 7;
			at += 1 + is_long;
		}
		bytes->count = at - bytes->items;
	}
	return 0;
}

static int write_sample(struct writer *writer, size_t index, int64_t *scratch)
{
	const struct wick_profile *profile = writer->profile;
	struct wick_sample sample = profile->samples.items[index];
	ssize_t label_size = encode_label_set(writer, sample.labels);
	if (label_size < 0 ||
	    (sample.stack != writer->stack && encode_stack(writer, sample.stack) < 0))
		return -ENOMEM;

	uint8_t extra[2 * RECORD_MAX], *extra_end = extra;
	wick_id endpoint = profile_endpoint(profile, sample.labels);
	if (endpoint)
		extra_end = PROTO_NUMBERS(extra_end, SAMPLE_LABEL, writer->endpoint_key, endpoint);
	if (sample.time_ns)
		extra_end = PROTO_NUMBERS(extra_end, SAMPLE_LABEL, writer->timestamp_key, 0,
					  sample.time_ns);

	const int64_t *values = profile_upscaled(profile, index, scratch);
	size_t value_size = 0, stack_size = writer->stack_bytes.count;
	for (size_t i = 0; i < profile->types.count; i++)
		value_size += proto_varint_size(values[i]);
	size_t size = (stack_size ? 1 + proto_varint_size(stack_size) + stack_size : 0) + 1 +
		      proto_varint_size(value_size) + value_size + label_size + (extra_end - extra);
	uint8_t *at = output_reserve(writer->output, PROTO_FIELD_MAX + size);
	if (!at)
		return writer->output->status;
	at = proto_start(at, PPROF_SAMPLE, size);
	if (stack_size)
		at = proto_bytes(at, SAMPLE_LOCATIONS, writer->stack_bytes.items, stack_size);
	at = proto_start(at, SAMPLE_VALUES, value_size);
	for (size_t i = 0; i < profile->types.count; i++)
		at = proto_varint(at, values[i]);
	at = mempcpy(at, writer->label_bytes + writer->label_room - label_size, label_size);
	output_commit(writer->output, mempcpy(at, extra, extra_end - extra));
	return 0;
}

/*
 * Samples without a time keep their order. The rest are grouped by stack, so that a stack is
 * encoded once and its repeats fall inside the compressor's window.
 */
static uint32_t *order_samples(const struct wick_profile *profile)
{
	size_t count = profile->samples.count;
	unsigned shift = 0; /* no more buckets than a few for each sample */
	while (profile->stacks.count >> shift > 4 * count)
		shift++;
	size_t bucket_count = (profile->stacks.count >> shift) + 3;
	AUTO(heap) uint32_t *starts = calloc(bucket_count, sizeof(*starts));
	AUTO(heap) uint32_t *order = calloc(count, sizeof(*order));
	if (!starts || !order)
		return NULL;
#define BUCKET(sample) ((sample)->time_ns ? 1 + ((sample)->stack >> shift) : 0)
	vec_each(sample, &profile->samples)
		starts[BUCKET(sample) + 1]++;
	for (size_t i = 1; i < bucket_count; i++)
		starts[i] += starts[i - 1];
	vec_each(sample, &profile->samples)
		order[starts[BUCKET(sample)]++] = sample - profile->samples.items;
	return MOVE(order);
}

static int write_samples(struct writer *writer)
{
	const struct wick_profile *profile = writer->profile;
	const struct wick_sample *samples = profile->samples.items;
	size_t count = profile->samples.count;
	if (!count)
		return 0;
	AUTO(heap) uint32_t *order = order_samples(profile);
	writer->label_room = 256;
	writer->label_bytes = malloc(writer->label_room);
	if (!order || !writer->label_bytes || encode_labels(writer) < 0)
		return -ENOMEM;
	int64_t scratch[WICK_MAX_SAMPLE_TYPES];
	const struct wick_node *sets = profile->label_sets.items;
	for (size_t i = 0; i < count; i++) {
		if (i + 16 < count) {
			__builtin_prefetch(&samples[order[i + 16]]);
			__builtin_prefetch(profile_values(profile, order[i + 16]));
			__builtin_prefetch(&sets[samples[order[i + 10]].labels]);
			__builtin_prefetch(&profile->stacks.items[samples[order[i + 10]].stack]);
			/* In a window these are the thread's, and then its process's. */
			__builtin_prefetch(&sets[sets[samples[order[i + 6]].labels].parent]);
			const struct wick_node *thread =
				&sets[sets[samples[order[i + 3]].labels].parent];
			__builtin_prefetch(&writer->labels[thread->item]);
			__builtin_prefetch(&sets[sets[thread->parent].parent]);
		}
		int rc = write_sample(writer, order[i], scratch);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static void write_mappings(struct writer *writer)
{
	const struct wick_profile *profile = writer->profile;
	for (size_t id = 1; id < profile->mappings.count; id++) {
		const struct wick_mapping *mapping =
			&profile->mappings.items[profile_mapping_rank(profile, (wick_id)id)];
		uint64_t flags = mapping->flags;
		WRITE_NUMBERS(writer, PPROF_MAPPING, id, mapping->start, mapping->limit,
			      mapping->offset, mapping->file, mapping->build_id,
			      !!(flags & WICK_HAS_FUNCTIONS), !!(flags & WICK_HAS_FILENAMES),
			      !!(flags & WICK_HAS_LINE_NUMBERS),
			      !!(flags & WICK_HAS_INLINE_FRAMES));
	}
}

static int write_code(struct writer *writer)
{
	const struct wick_profile *profile = writer->profile;
	byte_list *bytes = &writer->location_bytes;
	uint64_t blank_function = 0; /* pprof wants one for every line */
	for (size_t id = 1; id < profile->locations.count; id++) {
		const struct wick_location *location = &profile->locations.items[id];
		bytes->count = 0;
		if (vec_reserve(bytes, RECORD_MAX) < 0)
			return -ENOMEM;
		uint8_t *at = proto_number(bytes->items, LOCATION_ID, id);
		at = proto_number(at, LOCATION_MAPPING,
				  profile_mapping_rank(profile, location->mapping));
		at = proto_number(at, LOCATION_ADDRESS, location->address);
		bytes->count =
			proto_number(at, LOCATION_IS_FOLDED, location->is_folded) - bytes->items;
		line_each(line, profile, location->line) {
			if (vec_reserve(bytes, RECORD_MAX) < 0)
				return -ENOMEM;
			if (!line->function)
				blank_function = profile->functions.count;
			at = PROTO_NUMBERS(bytes->items + bytes->count, LOCATION_LINE,
					   line->function ? (uint64_t)line->function
							  : blank_function,
					   line->line, line->column);
			bytes->count = at - bytes->items;
		}
		write_bytes(writer, PPROF_LOCATION, bytes->items, bytes->count);
	}
	for (size_t id = 1; id < profile->functions.count; id++) {
		const struct wick_function *function = &profile->functions.items[id];
		WRITE_NUMBERS(writer, PPROF_FUNCTION, id, function->name, function->system_name,
			      function->file, function->start_line);
	}
	if (blank_function)
		WRITE_NUMBERS(writer, PPROF_FUNCTION, blank_function);
	return 0;
}

static int write_strings(struct writer *writer)
{
	const struct wick_profile *profile = writer->profile;
	vec_each(string, &profile->strings.list)
		write_bytes(writer, PPROF_STRING, string->text, string->length);
	write_bytes(writer, PPROF_STRING, WICK_KEY_TIMESTAMP, strlen(WICK_KEY_TIMESTAMP));
	write_bytes(writer, PPROF_STRING, WICK_KEY_ENDPOINT, strlen(WICK_KEY_ENDPOINT));
	vec_each(fact, &profile->facts) {
		AUTO(heap) char *comment = profile_fact_comment(profile, fact);
		if (!comment)
			return -ENOMEM;
		write_bytes(writer, PPROF_STRING, comment, strlen(comment));
	}
	return 0;
}

static void write_header(struct writer *writer)
{
	const struct wick_profile *profile = writer->profile;
	const struct wick_header *header = &profile->header;
	write_number(writer, PPROF_DROP_FRAMES, header->drop_frames);
	write_number(writer, PPROF_KEEP_FRAMES, header->keep_frames);
	write_number(writer, PPROF_TIME, header->start_ns);
	write_number(writer, PPROF_DURATION, header->duration_ns);
	if (header->period_type.type || header->period_type.unit)
		WRITE_NUMBERS(writer, PPROF_PERIOD_TYPE, header->period_type.type,
			      header->period_type.unit);
	write_number(writer, PPROF_PERIOD, header->period);
	vec_each(comment, &profile->comments)
		write_number(writer, PPROF_COMMENT, *comment);
	for (size_t i = 0; i < profile->facts.count; i++)
		write_number(writer, PPROF_COMMENT, writer->first_fact + i);
	write_number(writer, PPROF_DEFAULT_SAMPLE_TYPE, header->default_sample_type);
	write_number(writer, PPROF_DOC_URL, header->doc_url);
}

static int write_profile(const struct wick_profile *profile, struct output *output,
			 struct wick_error *err)
{
	size_t string_count = profile->strings.list.count;
	AUTO(writer)
	struct writer writer = { .profile = profile,
				 .output = output,
				 .timestamp_key = string_count,
				 .endpoint_key = string_count + 1,
				 .first_fact = string_count + 2 };
	vec_each(type, &profile->types)
		WRITE_NUMBERS(&writer, PPROF_SAMPLE_TYPE, type->type, type->unit);
	write_header(&writer);
	write_mappings(&writer);
	/* Strings come last, so that a file cut between two records is not a valid, smaller one. */
	int rc = write_samples(&writer) ?: write_code(&writer) ?: write_strings(&writer);
	output->status = output->status ?: rc;
	return output_finish(output, err);
}

int wick_pprof_write(const struct wick_profile *profile, int fd,
		     const struct wick_write_options *options, struct wick_error *err)
{
	if (fd < 0)
		return error_sys(err, -EBADF, "write the profile");
	AUTO(output) struct output output = output_open(fd, options);
	return write_profile(profile, &output, err);
}

int wick_pprof_encode(const struct wick_profile *profile, const struct wick_write_options *options,
		      void **data, size_t *size, struct wick_error *err)
{
	AUTO(output) struct output output = output_open(-1, options);
	int rc = write_profile(profile, &output, err);
	if (rc < 0)
		return rc;
	*size = output.memory.count;
	*data = MOVE(output.memory.items);
	return 0;
}
