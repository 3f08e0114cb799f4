/** @file The names, files and lines of Java methods. */
#pragma once
#include "userspace/runtimes/hotspot/jvm.h"

#define JVM_LANGUAGE "java"

enum {
	/** Positions in a method beside those of its bytecodes. The second has no line. */
	JVM_ENTRY = -1,
	JVM_NO_BYTECODE = -2,
	JVM_MAX_INLINED = 64,
};

struct jvm_method {
	uint64_t key; /* a hash of all that names it */
	uint64_t bytecodes;
	const struct jvm_class *holder;
	const char *name;
	const uint8_t *lines; /* compressed, as the JVM keeps them */
	uint32_t epoch;
	uint16_t bytecodes_size, lines_size;
	int64_t doubted_ns; /* earlier samples may be of another that was in its place */
};

struct jvm_call {
	const struct jvm_method *method;
	int32_t bytecode;
};

/** The Method at `address`, or NULL. With `rereads`, the cache is not trusted. */
const struct jvm_method *jvm_method_at(struct jvm *jvm, uint64_t address, bool rereads);

uint64_t jvm_calls_key(const struct jvm_call *calls, size_t count);
/** The frame for calls that were inlined into each other, innermost first; or 0 without memory. */
uint64_t jvm_frame_of_calls(const struct jvm *jvm, struct frame_sink *sink, uint64_t key,
			    const struct jvm_call *calls, size_t count);
/** The same for code that is no method's. */
uint64_t jvm_frame_named(struct frame_sink *sink, const char *name);
