#include "userspace/labels/policy.h"
#include "userspace/runtimes/runtime.h"

#define PREFIX "app_"

enum {
	MAX_KEY_SIZE = 128
};

static wick_id key_of(struct frame_sink *sink, const char *key, size_t size)
{
	uint64_t hash = hash_word(hash_bytes(key, size), sizeof(PREFIX));
	wick_id id = (wick_id)map_get(&sink->frames, hash);
	if (id)
		return id;
	char prefixed[sizeof(PREFIX) + MAX_KEY_SIZE] = PREFIX, *plain = prefixed + strlen(PREFIX);
	memcpy(plain, key, size);
	id = wick_string(sink->profile,
			 label_policy_reserves(sink->policy, plain) ? prefixed : plain);
	if (id > 0)
		(void)map_put(&sink->frames, hash, id);
	return id;
}

wick_id runtime_label_add(struct frame_sink *sink, wick_id labels, const char *key, size_t key_size,
			  const char *value, size_t value_size)
{
	if (!key_size || key_size > MAX_KEY_SIZE || !*key)
		return labels;
	wick_id more = wick_labels_add_text(
		sink->profile, labels, key_of(sink, key, key_size),
		wick_string_n(sink->profile, value, MIN(value_size, MAX_LABEL_VALUE)));
	return more == -EEXIST || more == -EPERM ? labels : more;
}
