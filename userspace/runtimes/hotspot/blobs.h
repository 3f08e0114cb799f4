/** @file The pieces of a JVM's code cache. */
#pragma once
#include "userspace/runtimes/hotspot/jvm.h"

enum jvm_blob_kind {
	BLOB_COMPILED,
	BLOB_NATIVE_WRAPPER, /* a method with a frame of fixed size, but without bytecodes */
	BLOB_INTERPRETER,
	BLOB_STUB,
	BLOB_TRAMPOLINE, /* jumps on, and builds no frame */
};

struct jvm_blob {
	uint64_t start, end;
	uint8_t kind;
	bool is_dead;
	uint32_t frame_size; /* with the return address; 0 if it is not fixed */
	uint32_t epoch, compile_id;
	int64_t checked_ns, used_ns;
	int64_t doubted_ns; /* earlier samples may be of the code that it replaced */
	uint64_t deopt_handlers[2];

	uint64_t identity; /* a hash of the part of its header that never changes */
	const char *name;  /* unless it is a method */
	uint64_t code, verified_entry, frame_complete, osr_entry;
	uint64_t method, metadata, pc_descs, scopes;
	uint32_t pc_descs_size;
	int32_t original_pc_offset; /* from SP, in a deoptimised frame */
	struct jvm_site *leaves;
};

static inline bool jvm_blob_is_method(const struct jvm_blob *blob)
{
	return blob->kind <= BLOB_NATIVE_WRAPPER;
}

static inline const struct hotspot_heap *jvm_heap_of(const struct jvm *jvm, uint64_t address)
{
	const struct hotspot_heap *heap = jvm->code_cache.heaps;
	for (; heap < jvm->code_cache.heaps + HOTSPOT_MAX_HEAPS; heap++)
		if (address - heap->start < heap->size)
			return heap;
	return NULL;
}

/** Fill in `code_cache`. @return false if what was read makes no sense. */
bool jvm_read_heaps(struct jvm *jvm);
/** Whether the blob is still there, or was when the JVM was last seen. With `rereads`, look now. */
bool jvm_blob_holds(struct jvm *jvm, struct jvm_blob *blob, bool rereads);
/** The blob that holds `address`, or NULL. */
struct jvm_blob *jvm_blob_at(struct jvm *jvm, uint64_t address, bool rereads);
/** The blob that BPF saw at `address`, or NULL if that has been flushed since. */
struct jvm_blob *jvm_blob_noted(struct jvm *jvm, uint64_t address, const struct hotspot_note *note);
/** Whether this part of the interpreter enters methods. */
bool jvm_is_method_entry(struct jvm *jvm, uint64_t address);
