/*
 * The binary form, little-endian and unaligned: the numbers of strings and of cold symbols; both
 * lists as one deflated block; the cold hashes; and the records, which name strings by position.
 */
#include <zlib.h>

#include "base/reader.h"
#include "userspace/formats/protobuf.h"
#include "userspace/pgo/data_profile.h"

#define INDEXED_MAGIC 0x8169666f72706cffULL
#define INDEXED_HAS_MEMPROF (1ULL << 62)

enum {
	SEPARATOR = 1,
	MAX_DEFLATE_RATIO = 1032,
	/* In words, from the start of an indexed profile and of its MemProf section. */
	INDEXED_MEMPROF_AT = 5,
	MEMPROF_PAYLOAD_AT = 4,
	MEMPROF_VERSION = 4,
};

static void put(FILE *out, uint64_t value, size_t size)
{
	value = htole64(value);
	fwrite(&value, size, 1, out);
}

typedef VEC(uint8_t) name_block;

static int join(name_block *block, struct string name)
{
	if (vec_reserve(block, name.length + 1) < 0)
		return -ENOMEM;
	if (block->count)
		block->items[block->count++] = SEPARATOR;
	memcpy(block->items + block->count, name.text, name.length);
	block->count += name.length;
	return 0;
}

static int write_names(const struct data_profile *profile, FILE *out)
{
	const struct string *names = profile->strings.list.items;
	AUTO(vec) name_block block = { 0 };
	int rc = 0;
	for (size_t id = 1; id < profile->strings.list.count; id++)
		rc = rc ?: join(&block, names[id]);
	vec_each(id, &profile->cold_symbols.list)
		rc = rc ?: join(&block, names[*id]);
	uLongf packed_size = compressBound(block.count);
	AUTO(heap) uint8_t *packed = malloc(packed_size);
	if (rc < 0 || !packed ||
	    compress2(packed, &packed_size, block.items, block.count, Z_BEST_COMPRESSION) != Z_OK)
		return -ENOMEM;

	put(out, profile->strings.list.count - 1, 8);
	put(out, profile->cold_symbols.list.count, 8);
	uint8_t sizes[20];
	size_t sizes_size = proto_varint(proto_varint(sizes, block.count), packed_size) - sizes;
	size_t size = block.count ? sizes_size + packed_size : 0;
	put(out, size, 8);
	if (size) {
		fwrite(sizes, 1, sizes_size, out);
		fwrite(packed, 1, packed_size, out);
		put(out, 0, -size % 8);
	}
	return 0;
}

int data_payload_write(const struct data_profile *profile, FILE *out, struct wick_error *err)
{
	if (write_names(profile, out) < 0)
		return error_no_memory(err);
	put(out, profile->cold_hashes.list.count, 8);
	vec_each(hash, &profile->cold_hashes.list)
		put(out, *hash, 8);
	put(out, profile->records.count, 8);
	vec_each(record, &profile->records) {
		put(out, record->id - !record->is_literal, 8);
		put(out, record->is_literal, 1);
		put(out, record->count, 8);
		put(out, record->locations.count, 8);
		vec_each(place, &record->locations) {
			put(out, place->file - 1, 8);
			put(out, place->line, 4);
		}
	}
	return 0;
}

struct payload {
	struct data_profile *profile;
	struct reader reader;
	id_list names; /* by their position in the file */
	struct wick_error *err;
};

static void payload_drop(struct payload *payload)
{
	vec_free(&payload->names);
}

static int damaged(const struct payload *payload, const char *what)
{
	return error_set(payload->err, -EBADMSG, "damaged data access payload: %s",
			 payload->reader.failed ? "it is cut short" : what);
}

static int split_names(struct payload *payload, const char *text, size_t size)
{
	for (size_t at = 0, length; at <= size; at += length + 1) {
		const char *end = memchr(text + at, SEPARATOR, size - at) ?: text + size;
		length = end - (text + at);
		wick_id id = data_profile_intern(payload->profile, text + at, length, payload->err);
		if (id < 0)
			return id;
		if (vec_push(&payload->names, id) < 0)
			return error_no_memory(payload->err);
	}
	return 0;
}

static int read_block(struct payload *payload, struct reader block)
{
	uint64_t size = reader_uleb(&block), packed_size = reader_uleb(&block);
	const uint8_t *bytes = reader_take(&block, packed_size ?: size);
	if (!bytes || (packed_size && size / MAX_DEFLATE_RATIO > packed_size))
		return damaged(payload, "its names have the wrong size");
	if (!packed_size)
		return split_names(payload, (const char *)bytes, size);
	if (size > DATA_PROFILE_MAX_BYTES)
		return error_set(payload->err, -EFBIG, "the payload's names take over 256 MiB");
	AUTO(heap) char *text = malloc(size + 1);
	if (!text)
		return error_no_memory(payload->err);
	uLongf inflated = size;
	if (uncompress((Bytef *)text, &inflated, bytes, packed_size) != Z_OK || inflated != size)
		return damaged(payload, "its names do not inflate");
	return split_names(payload, text, size);
}

static int read_names(struct payload *payload)
{
	struct reader *reader = &payload->reader;
	uint64_t count = reader_le64(reader), cold = reader_le64(reader),
		 size = reader_le64(reader);
	struct reader block = reader_slice(reader, size);
	reader_take(reader, -size % 8);
	int rc = size ? read_block(payload, block) : 0;
	if (rc < 0)
		return rc;
	if (count > payload->names.count || cold != payload->names.count - count)
		return damaged(payload, "it has the wrong number of names");
	for (size_t i = count; rc == 0 && i < payload->names.count; i++) {
		struct data_key key = { data_profile_text(payload->profile,
							  payload->names.items[i]) };
		rc = data_profile_add_cold(payload->profile, key, payload->err);
	}
	payload->names.count = count;
	return rc;
}

static const char *name_at(const struct payload *payload, uint64_t position)
{
	return position < payload->names.count
		       ? data_profile_text(payload->profile, payload->names.items[position])
		       : NULL;
}

static int read_record(struct payload *payload)
{
	struct reader *reader = &payload->reader;
	uint64_t id = reader_le64(reader);
	bool is_literal = reader_u8(reader);
	struct data_key key = { is_literal ? NULL : name_at(payload, id), id };
	uint64_t count = reader_le64(reader), locations = reader_le64(reader);
	if (reader->failed || (!is_literal && !key.symbol))
		return damaged(payload, "a record names no symbol");
	int position = data_profile_add(payload->profile, key, count, payload->err);
	int rc = MIN(position, 0);
	while (rc == 0 && locations--) {
		const char *file = name_at(payload, reader_le64(reader));
		uint32_t line = reader_le32(reader);
		rc = reader->failed || !file ? damaged(payload, "a location names no file")
					     : data_profile_locate(payload->profile, position, file,
								   line, payload->err);
	}
	return rc;
}

int data_payload_read(struct data_profile *profile, const void *data, size_t size,
		      struct wick_error *err)
{
	AUTO(payload) struct payload payload = { profile, reader_of(data, size), .err = err };
	struct reader *reader = &payload.reader;
	int rc = read_names(&payload);
	for (uint64_t left = reader_le64(reader); rc == 0 && left && !reader->failed; left--)
		rc = data_profile_add_cold(profile,
					   (struct data_key){ .hash = reader_le64(reader) }, err);
	for (uint64_t left = reader_le64(reader); rc == 0 && left; left--)
		rc = read_record(&payload);
	return rc ?: reader->failed ? damaged(&payload, "") : 0;
}

static int read_indexed(struct data_profile *profile, struct reader file, struct wick_error *err)
{
	bool has_memprof = reader_le64(&file) & INDEXED_HAS_MEMPROF;
	reader_seek(&file, INDEXED_MEMPROF_AT * sizeof(uint64_t));
	reader_seek(&file, reader_le64(&file));
	uint64_t version = reader_le64(&file);
	reader_take(&file, (MEMPROF_PAYLOAD_AT - 1) * sizeof(uint64_t));
	uint64_t start = reader_le64(&file);
	if (!file.failed && (!has_memprof || version < MEMPROF_VERSION || !start))
		return error_set(err, -ENODATA,
				 "it holds no data accesses: llvm-profdata keeps them only with "
				 "--memprof-version=4");
	reader_seek(&file, start);
	if (file.failed)
		return error_set(err, -EBADMSG, "the indexed profile is cut short");
	if (version != MEMPROF_VERSION)
		return error_set(err, -ENOTSUP, "its MemProf section is newer than version 4");
	return data_payload_read(profile, file.data + file.pos, reader_left(&file), err);
}

int data_profile_parse(struct data_profile *profile, const void *data, size_t size,
		       struct wick_error *err)
{
	struct reader file = reader_of(data, size);
	uint64_t first = reader_le64(&file);
	if (first == INDEXED_MAGIC)
		return read_indexed(profile, file, err);
	/* A payload starts with a count, whose high bytes are zeros; no text does. */
	return !file.failed && first <= UINT32_MAX ? data_payload_read(profile, data, size, err)
						   : data_yaml_read(profile, data, size, err);
}
