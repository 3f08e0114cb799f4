/**
 * @file LLVM's data access profile: how often each global or string literal was used, and which
 * are known not to be. Everything keeps the order in which it came.
 */
#pragma once
#include <stdio.h>

#include "userspace/profile/model.h"

/** A global by its symbol; or, if that is NULL, a string literal by the hash of its contents. */
struct data_key {
	const char *symbol;
	uint64_t hash;
};

struct data_location {
	wick_id file;
	uint32_t line;
};

struct data_record {
	uint64_t id; /**< A string; of a literal, its hash. */
	bool is_literal;
	uint64_t count;
	VEC(struct data_location) locations;
};

/** Keys in order, each once. */
struct data_set {
	VEC(uint64_t) list;
	struct map members;
};

struct data_profile {
	struct strings strings; /**< Canonical symbols and file names. */
	VEC(struct data_record) records;
	struct data_set cold_symbols, cold_hashes; /**< Strings, and hashes. */

	struct map by_name, by_hash; /* position in `records` + 1 */
	struct map known_locations;
};

/** An empty profile, or NULL. */
struct data_profile *data_profile_new(void);
void data_profile_free(struct data_profile *profile);
DEFINE_DROP(data_profile)

/*
 * Symbols lose the suffixes that compilers add, as in LLVM: "t.llvm.77" is "t".
 * These give -EINVAL for a name that is empty or that the payload cannot hold, or -ENOMEM.
 */

/** @return the new record's position; -EEXIST if the key has one already. */
int data_profile_add(struct data_profile *profile, struct data_key key, uint64_t count,
		     struct wick_error *err);
/** The same, but a key that has a record gets `count` added to that. */
int data_profile_sum(struct data_profile *profile, struct data_key key, uint64_t count,
		     struct wick_error *err);
/** Give the record at `position` a place in the source, unless it has that one. */
int data_profile_locate(struct data_profile *profile, size_t position, const char *file,
			uint32_t line, struct wick_error *err);
int data_profile_add_cold(struct data_profile *profile, struct data_key key,
			  struct wick_error *err);
/** Add a symbol or file name as it is. @return its id. */
wick_id data_profile_intern(struct data_profile *profile, const char *text, size_t length,
			    struct wick_error *err);

/** Sum the counts. What either has sampled, or does not know to be cold, is no longer cold. */
int data_profile_merge(struct data_profile *into, const struct data_profile *from,
		       struct wick_error *err);

/** NULL if the key has no record. */
const struct data_record *data_profile_find(const struct data_profile *profile,
					    struct data_key key);
bool data_profile_is_cold(const struct data_profile *profile, struct data_key key);

static inline const char *data_profile_text(const struct data_profile *profile, uint64_t string)
{
	return profile->strings.list.items[string].text;
}

static inline struct data_key data_record_key(const struct data_profile *profile,
					      const struct data_record *record)
{
	return record->is_literal ? (struct data_key){ .hash = record->id }
				  : (struct data_key){ data_profile_text(profile, record->id) };
}

/* Encodings. Readers fill an empty profile. Writers leave I/O errors in `out`. */

#define DATA_PROFILE_MAX_BYTES (256 * MIB)

int data_yaml_read(struct data_profile *profile, const void *data, size_t size,
		   struct wick_error *err);
int data_yaml_write(const struct data_profile *profile, FILE *out, struct wick_error *err);
/** The part of an indexed profile that holds data accesses. */
int data_payload_read(struct data_profile *profile, const void *data, size_t size,
		      struct wick_error *err);
int data_payload_write(const struct data_profile *profile, FILE *out, struct wick_error *err);
/** Either of those, or a whole indexed profile from llvm-profdata. */
int data_profile_parse(struct data_profile *profile, const void *data, size_t size,
		       struct wick_error *err);
