#include "userspace/pgo/data_profile.h"

#include <inttypes.h>

#define UNIQUE_SUFFIX ".__uniq."

struct data_profile *data_profile_new(void)
{
	AUTO(data_profile) struct data_profile *profile = calloc(1, sizeof(*profile));
	return profile && strings_init(&profile->strings) == 0 ? MOVE(profile) : NULL;
}

static void data_set_drop(struct data_set *set)
{
	vec_free(&set->list);
	map_drop(&set->members);
}

void data_profile_free(struct data_profile *profile)
{
	if (!profile)
		return;
	strings_drop(&profile->strings);
	vec_each(record, &profile->records)
		vec_free(&record->locations);
	vec_free(&profile->records);
	data_set_drop(&profile->cold_symbols);
	data_set_drop(&profile->cold_hashes);
	map_drop(&profile->by_name);
	map_drop(&profile->by_hash);
	map_drop(&profile->known_locations);
	free(profile);
}

/* The suffix of -funique-internal-linkage-names is part of the name, and so is a leading dot. */
static size_t canonical_length(const char *symbol)
{
	const char *unique = strstr(symbol, UNIQUE_SUFFIX);
	const char *dot = strchr(unique ? unique + strlen(UNIQUE_SUFFIX) : symbol, '.');
	return dot && dot != symbol ? (size_t)(dot - symbol) : strlen(symbol);
}

wick_id data_profile_intern(struct data_profile *profile, const char *text, size_t length,
			    struct wick_error *err)
{
	if (!length)
		return error_set(err, -EINVAL, "empty symbol or file name");
	if (memchr(text, '\1', length))
		return error_set(err, -EINVAL, "a name holds the byte 1, which separates names");
	wick_id id = strings_intern(&profile->strings, text, length);
	return id < 0 ? error_no_memory(err) : id;
}

static int intern_key(struct data_profile *profile, struct data_key key, uint64_t *id,
		      struct wick_error *err)
{
	wick_id name = key.symbol ? data_profile_intern(profile, key.symbol,
							canonical_length(key.symbol), err)
				  : 0;
	*id = key.symbol ? (uint64_t)name : key.hash;
	return MIN(name, 0);
}

/* A symbol that the profile has not met gives string 0, which nothing is filed under. */
static uint64_t find_key(const struct data_profile *profile, struct data_key key)
{
	return key.symbol ? (uint64_t)strings_find(&profile->strings, key.symbol,
						   canonical_length(key.symbol))
			  : key.hash;
}

int data_profile_sum(struct data_profile *profile, struct data_key key, uint64_t count,
		     struct wick_error *err)
{
	struct data_record added = { .is_literal = !key.symbol };
	int rc = intern_key(profile, key, &added.id, err);
	if (rc < 0)
		return rc;
	struct map *index = key.symbol ? &profile->by_name : &profile->by_hash;
	size_t number = map_get(index, added.id);
	if (!number) {
		number = profile->records.count + 1;
		if (vec_reserve(&profile->records, 1) < 0 || map_put(index, added.id, number) < 0)
			return error_no_memory(err);
		profile->records.items[profile->records.count++] = added;
	}
	uint64_t *sum = &profile->records.items[number - 1].count;
	*sum += MIN(count, UINT64_MAX - *sum);
	return (int)number - 1;
}

int data_profile_add(struct data_profile *profile, struct data_key key, uint64_t count,
		     struct wick_error *err)
{
	size_t known = profile->records.count;
	int position = data_profile_sum(profile, key, 0, err);
	if (position < 0)
		return position;
	if ((size_t)position < known)
		return key.symbol ? error_set(err, -EEXIST, "duplicate symbol '%.200s'", key.symbol)
				  : error_set(err, -EEXIST, "duplicate string literal %" PRIu64,
					      key.hash);
	profile->records.items[position].count = count;
	return position;
}

int data_profile_locate(struct data_profile *profile, size_t position, const char *file,
			uint32_t line, struct wick_error *err)
{
	struct data_location added = { data_profile_intern(profile, file, strlen(file), err),
				       line };
	if (added.file < 0)
		return added.file;
	uint64_t key = hash_word(hash_word(hash_word(0, position), added.file), line);
	if (!map_get(&profile->known_locations, key) &&
	    (vec_push(&profile->records.items[position].locations, added) < 0 ||
	     map_put(&profile->known_locations, key, true) < 0))
		return error_no_memory(err);
	return 0;
}

int data_profile_add_cold(struct data_profile *profile, struct data_key key, struct wick_error *err)
{
	uint64_t id;
	int rc = intern_key(profile, key, &id, err);
	struct data_set *set = key.symbol ? &profile->cold_symbols : &profile->cold_hashes;
	if (rc < 0 || map_get(&set->members, id))
		return rc;
	if (vec_reserve(&set->list, 1) < 0 || map_put(&set->members, id, true) < 0)
		return error_no_memory(err);
	return vec_push(&set->list, id);
}

const struct data_record *data_profile_find(const struct data_profile *profile, struct data_key key)
{
	size_t number =
		map_get(key.symbol ? &profile->by_name : &profile->by_hash, find_key(profile, key));
	return number ? &profile->records.items[number - 1] : NULL;
}

bool data_profile_is_cold(const struct data_profile *profile, struct data_key key)
{
	return map_get(key.symbol ? &profile->cold_symbols.members : &profile->cold_hashes.members,
		       find_key(profile, key));
}

static void keep_cold_in_both(struct data_profile *into, struct data_set *set,
			      const struct data_profile *other)
{
	size_t kept = 0;
	vec_each(id, &set->list) {
		struct data_key key = { set == &into->cold_symbols ? data_profile_text(into, *id)
								   : NULL,
					*id };
		if (data_profile_is_cold(other, key) && !data_profile_find(into, key))
			set->list.items[kept++] = *id;
		else
			map_remove(&set->members, *id);
	}
	set->list.count = kept;
}

int data_profile_merge(struct data_profile *into, const struct data_profile *from,
		       struct wick_error *err)
{
	vec_each(record, &from->records) {
		int position =
			data_profile_sum(into, data_record_key(from, record), record->count, err);
		int rc = MIN(position, 0);
		vec_each(place, &record->locations)
			rc = rc
				     ?: data_profile_locate(into, position,
							    data_profile_text(from, place->file),
							    place->line, err);
		if (rc < 0)
			return rc;
	}
	keep_cold_in_both(into, &into->cold_symbols, from);
	keep_cold_in_both(into, &into->cold_hashes, from);
	return 0;
}
