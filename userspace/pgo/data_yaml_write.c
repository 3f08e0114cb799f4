#include <inttypes.h>
#include <yaml.h>

#include "userspace/pgo/data_profile.h"

/* Failure sticks. */
struct writer {
	const struct data_profile *profile;
	yaml_emitter_t emitter;
	bool failed;
};

#define EMIT(writer, kind, ...)                                                                    \
	do {                                                                                       \
		yaml_event_t event_;                                                               \
		(writer)->failed = (writer)->failed ||                                             \
				   !yaml_##kind##_event_initialize(&event_, ##__VA_ARGS__) ||      \
				   !yaml_emitter_emit(&(writer)->emitter, &event_);                \
	} while (0)

static void put_scalar(struct writer *writer, const char *text, yaml_scalar_style_t style)
{
	EMIT(writer, scalar, NULL, NULL, (const yaml_char_t *)text, -1, true, true, style);
}

static void put_word(struct writer *writer, const char *word)
{
	put_scalar(writer, word, YAML_PLAIN_SCALAR_STYLE);
}

/* Quoted, since LLVM reads a variable called `null` as no name at all. */
static void put_name(struct writer *writer, uint64_t string)
{
	put_scalar(writer, data_profile_text(writer->profile, string),
		   YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static void put_number(struct writer *writer, uint64_t number)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, number);
	put_word(writer, text);
}

static void open_map(struct writer *writer)
{
	EMIT(writer, mapping_start, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE);
}

static void open_list(struct writer *writer, const char *key)
{
	put_word(writer, key);
	EMIT(writer, sequence_start, NULL, NULL, true, YAML_BLOCK_SEQUENCE_STYLE);
}

static void put_record(struct writer *writer, const struct data_record *record)
{
	open_map(writer);
	put_word(writer, record->is_literal ? "Hash" : "Symbol");
	(record->is_literal ? put_number : put_name)(writer, record->id);
	put_word(writer, "AccessCount");
	put_number(writer, record->count);
	if (record->locations.count) {
		open_list(writer, "Locations");
		vec_each(place, &record->locations) {
			open_map(writer);
			put_word(writer, "FileName");
			put_name(writer, place->file);
			put_word(writer, "Line");
			put_number(writer, place->line);
			EMIT(writer, mapping_end);
		}
		EMIT(writer, sequence_end);
	}
	EMIT(writer, mapping_end);
}

static void put_set(struct writer *writer, const char *key, const struct data_set *set,
		    void (*put)(struct writer *writer, uint64_t id))
{
	open_list(writer, key);
	vec_each(id, &set->list)
		put(writer, *id);
	EMIT(writer, sequence_end);
}

int data_yaml_write(const struct data_profile *profile, FILE *out, struct wick_error *err)
{
	struct writer writer = { profile };
	if (!yaml_emitter_initialize(&writer.emitter))
		return error_no_memory(err);
	yaml_emitter_set_output_file(&writer.emitter, out);
	yaml_emitter_set_unicode(&writer.emitter, true);
	yaml_emitter_set_width(&writer.emitter, -1);
	EMIT(&writer, stream_start, YAML_UTF8_ENCODING);
	/* llvm-profdata knows the format only by "---" at its very start. */
	EMIT(&writer, document_start, NULL, NULL, NULL, false);
	open_map(&writer);
	put_word(&writer, "DataAccessProfiles");
	open_map(&writer);
	open_list(&writer, "SampledRecords");
	vec_each(record, &profile->records)
		put_record(&writer, record);
	EMIT(&writer, sequence_end);
	put_set(&writer, "KnownColdSymbols", &profile->cold_symbols, put_name);
	put_set(&writer, "KnownColdStrHashes", &profile->cold_hashes, put_number);
	EMIT(&writer, mapping_end);
	EMIT(&writer, mapping_end);
	EMIT(&writer, document_end, false);
	EMIT(&writer, stream_end);
	yaml_emitter_delete(&writer.emitter);
	return writer.failed && !ferror(out) ? error_no_memory(err) : 0;
}
