/** @file Encoding and comparing data access profiles, for their test and their fuzzer. */
#pragma once
#include "userspace/pgo/data_profile.h"

typedef int data_writer(const struct data_profile *profile, FILE *out, struct wick_error *err);

struct encoded {
	char *bytes;
	size_t size;
};

static inline void encoded_drop(struct encoded *encoded)
{
	free(encoded->bytes);
}

static inline struct encoded encode(const struct data_profile *profile, data_writer *write)
{
	struct encoded encoded;
	FILE *out = open_memstream(&encoded.bytes, &encoded.size);
	if (!out || write(profile, out, NULL) < 0 || fclose(out) != 0)
		abort();
	return encoded;
}

/** Whether reading what `write` makes gives a profile that shows the same. */
static inline bool survives(const struct data_profile *profile, data_writer *write)
{
	AUTO(encoded) struct encoded written = encode(profile, write);
	AUTO(data_profile) struct data_profile *copy = data_profile_new();
	if (data_profile_parse(copy, written.bytes, written.size, NULL) < 0)
		return false;
	AUTO(encoded) struct encoded before = encode(profile, data_yaml_write);
	AUTO(encoded) struct encoded after = encode(copy, data_yaml_write);
	return !strcmp(before.bytes, after.bytes);
}
