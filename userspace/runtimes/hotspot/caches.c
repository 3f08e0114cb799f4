#include "userspace/runtimes/hotspot/jvm.h"

/* The budget is enforced between drains. This is for what one drain can be made to add. */
#define MAX_CHUNK_BYTES (32 * MIB)
#define CHUNK_SIZE (16 * KIB)

struct jvm_chunk {
	struct jvm_chunk *older;
	size_t left;
	uint8_t bytes[];
};

void *jvm_allocate(struct jvm *jvm, size_t size)
{
	size = roundup(size, sizeof(uint64_t));
	struct jvm_chunk *chunk = jvm->chunks;
	if (!chunk || chunk->left < size) {
		size_t capacity = MAX(size, CHUNK_SIZE);
		if (jvm->chunk_bytes > MAX_CHUNK_BYTES ||
		    !(chunk = calloc(1, sizeof(*chunk) + capacity)))
			return NULL;
		chunk->older = EXCHANGE(jvm->chunks, chunk);
		chunk->left = capacity;
		jvm->chunk_bytes += capacity;
	}
	return chunk->bytes + (chunk->left -= size);
}

size_t jvm_cache_bytes(const struct jvm *jvm)
{
	return jvm->chunk_bytes + map_bytes(&jvm->classes) + map_bytes(&jvm->methods) +
	       map_bytes(&jvm->sites) + jvm->blobs.capacity * sizeof(void *);
}

void jvm_empty_caches(struct jvm *jvm)
{
	while (jvm->chunks)
		free(EXCHANGE(jvm->chunks, jvm->chunks->older));
	jvm->chunk_bytes = 0;
	map_drop(&jvm->classes);
	map_drop(&jvm->methods);
	map_drop(&jvm->sites);
	vec_free(&jvm->blobs);
}

/* The format of the counters is that of the hsperfdata files, and the same in every version. */
enum {
	COUNTERS_ARE_READY_AT = 7,
	FIRST_COUNTER_AT = 24,
	COUNTER_VALUE_AT = 16,
	MAX_COUNTERS_SIZE = 64 << 10,
};

static void seek_counters(struct jvm *jvm)
{
	struct target_memory *memory = jvm->attachment.memory;
	uint64_t start = jvm_fetch(jvm, 0, STATIC_COUNTERS);
	uint8_t is_ready = false;
	if (!start || !target_read(memory, start + COUNTERS_ARE_READY_AT, &is_ready, 1) ||
	    !is_ready)
		return;
	AUTO(heap) uint8_t *bytes = malloc(MAX_COUNTERS_SIZE);
	if (!bytes)
		return;
	jvm->has_sought_counters = true;
	struct reader all =
		reader_of(bytes, target_read_some(memory, start, bytes, MAX_COUNTERS_SIZE));
	reader_seek(&all, FIRST_COUNTER_AT);
	uint64_t at = reader_le32(&all);
	for (uint32_t left = reader_le32(&all), size = 1; left && size && !all.failed;
	     left--, at += size) {
		reader_seek(&all, at);
		size = reader_le32(&all);
		reader_seek(&all, at + reader_le32(&all));
		const char *name = reader_string(&all);
		reader_seek(&all, at + COUNTER_VALUE_AT);
		struct jvm_watch *watch = !strcmp(name, "sun.ci.totalCompiles") ? &jvm->compilations
					  : !strcmp(name, "java.cls.unloadedClasses")
						  ? &jvm->unloads
						  : NULL;
		if (watch) {
			watch->address = start + at + reader_le32(&all);
			watch->value = target_word(memory, watch->address);
			watch->has_moved = true;
		}
	}
}

static void update(struct jvm *jvm, struct jvm_watch *watch)
{
	uint64_t value = watch->value;
	if (watch->address &&
	    !target_read(jvm->attachment.memory, watch->address, &value, sizeof(value)))
		return;
	/* A counter moves a little before or after the memory does, so the next drain checks too.
	 */
	bool had_moved = EXCHANGE(watch->has_moved, value != watch->value);
	watch->value = value;
	watch->epoch += had_moved || watch->has_moved || !watch->address;
}

void jvm_watch_counters(struct jvm *jvm)
{
	if (!jvm->has_sought_counters)
		seek_counters(jvm);
	else if (!jvm->unloads.address)
		jvm_fetch(jvm, 0, STATIC_HEAPS); /* shows whether it is gone */
	if (jvm_is_gone(jvm))
		return;
	update(jvm, &jvm->compilations);
	update(jvm, &jvm->unloads);
}
