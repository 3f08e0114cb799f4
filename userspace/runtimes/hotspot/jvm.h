/** @file One HotSpot JVM, as all parts of its module see it. */
#pragma once
#include "abi/runtimes/hotspot.h"
#include "userspace/runtimes/hotspot/layout.h"
#include "userspace/runtimes/runtime.h"

/**
 * One of the JVM's performance counters, which tells when a cache has to be checked. Where the JVM
 * keeps none, that is at every drain.
 */
struct jvm_watch {
	uint64_t address, value;
	uint32_t epoch; /* what was checked in this epoch still holds */
	bool has_moved; /* since the drain before */
};

struct jvm {
	struct attachment attachment;
	struct jvm_layout layout;
	bool has_layout, has_sought_counters;
	uint8_t failed_layouts;
	uint32_t major_version;
	struct hotspot_briefing code_cache;
	uint64_t call_stub_return;	     /* 0 until all of the above is known */
	uint64_t entries_start, entries_end; /* the interpreter's code that builds frames */
	uint64_t nmethod_name;

	int64_t drain_ns;
	struct jvm_watch compilations, unloads;
	uint64_t java_return; /* during a walk: the PC to which a Java frame has just led */

	/* Cached records point at each other, so all are freed together. */
	struct jvm_chunk *chunks;
	size_t chunk_bytes;
	struct map classes, methods, sites;
	VEC(struct jvm_blob *) blobs; /* by address */
};

extern const struct runtime_ops hotspot_runtime;

/** Zeros that last until the caches are emptied, or NULL. */
void *jvm_allocate(struct jvm *jvm, size_t size);
size_t jvm_cache_bytes(const struct jvm *jvm);
void jvm_empty_caches(struct jvm *jvm);

/** Part of a structure in the JVM. */
struct jvm_object {
	uint8_t bytes[JVM_OBJECT_SIZE];
};

/** Read the members from `first` to `last`. */
static inline bool jvm_read(struct jvm *jvm, uint64_t address, enum jvm_field first,
			    enum jvm_field last, struct jvm_object *out)
{
	return address && target_read(jvm->attachment.memory, address, out->bytes,
				      jvm_extent(&jvm->layout, first, last));
}

static inline uint64_t jvm_get(const struct jvm *jvm, const struct jvm_object *object,
			       enum jvm_field field)
{
	return jvm_member(&jvm->layout, object->bytes, field);
}

/** One member of the structure at `address`, or a static with `address` 0. A failure gives 0. */
static inline uint64_t jvm_fetch(struct jvm *jvm, uint64_t address, enum jvm_field field)
{
	uint64_t value = 0;
	return target_read(jvm->attachment.memory, address + jvm->layout.at[field], &value,
			   jvm->layout.width[field])
		       ? value
		       : 0;
}

static inline bool jvm_is_gone(const struct jvm *jvm)
{
	return jvm->attachment.memory->is_gone;
}

/** Whether the JVM is gone, and something cached can be taken for what it last held there. */
static inline bool jvm_left_it(const struct jvm *jvm, bool is_of_this_epoch)
{
	return jvm_is_gone(jvm) &&
	       (is_of_this_epoch || (jvm->unloads.address && !jvm->unloads.value));
}

/** A number in HotSpot's UNSIGNED5 code, which from Java 20 on has no zero bytes. */
static inline uint32_t jvm_unpack(const struct jvm *jvm, struct reader *packed)
{
	enum {
		FIRST_HIGH_BYTE = 192,
		BITS_PER_BYTE = 6,
		MAX_BYTES = 5
	};
	uint32_t sum = 0, lowest = jvm->major_version >= 20;
	for (int i = 0; i < MAX_BYTES; i++) {
		uint32_t byte = reader_u8(packed);
		sum += (byte - lowest) << BITS_PER_BYTE * i;
		if (byte < FIRST_HIGH_BYTE)
			break;
	}
	return sum;
}

/** Once in each drain: see what the JVM has done since the last. */
void jvm_watch_counters(struct jvm *jvm);
/** As the operation of the same name. */
enum stack_end jvm_step(struct jvm *jvm, struct runtime_sample *sample, struct foreign_step *step);
