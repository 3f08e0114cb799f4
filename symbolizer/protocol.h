/**
 * @file What the symbolizer and its worker say to each other. The worker is not trusted.
 *
 * A job is MESSAGE_JOB, then any number of messages from the worker, the last being MESSAGE_DONE.
 * Only MESSAGE_WANT gets a reply.
 */
#pragma once
#include <limits.h>

#include "base/macros.h"

enum {
	BUILD_ID_TEXT_SIZE = 2 * 64 + 1,
	MAX_NAME_SIZE = 8192,
	MAX_INLINE_DEPTH = 256,
	MAX_JOB_ADDRESSES = 32768,
	MAX_MESSAGE_SIZE = 4 << 20,
};

enum message_type {
	MESSAGE_JOB,	 /**< struct job_request, addresses, and the file's descriptor if any */
	MESSAGE_WANT,	 /**< struct want */
	MESSAGE_FILE,	 /**< a descriptor, and its stamp or room; empty if there is none */
	MESSAGE_REFUSED, /**< the last file belongs to another build */
	MESSAGE_CHUNK,	 /**< struct chunk_header, its entries, and its records */
	MESSAGE_DONE,	 /**< an int32_t: 0 or a negative errno */
};

/** Symbol tables are quick to read, and debug data may not be, so they are separate jobs. */
enum stage {
	STAGE_SYMBOLS,
	STAGE_LINES,
	STAGE_COUNT
};

enum subject {
	SUBJECT_CODE,
	SUBJECT_DATA,	  /**< The objects that hold the addresses, with their declarations. */
	SUBJECT_ALL_DATA, /**< Every object, without. */
};

struct job_request {
	uint64_t stamp; /**< Tells this file from all others. */
	uint64_t memory_bytes;
	uint32_t stage, subject, demangle, llvm_names;
	char build_id[BUILD_ID_TEXT_SIZE];
};

enum want_kind {
	WANT_SCRATCH, /**< A writable file for inflated sections. */
	WANT_DEBUG,   /**< `name` is the debug link, if any. */
	WANT_SHARED,  /**< What dwz factored out. */
	WANT_DWO,
	WANT_DWP,
};

/** Asks for a file. Repeating it, with `attempt` one higher, asks for the next candidate. */
struct want {
	uint32_t kind, attempt;
	char build_id[BUILD_ID_TEXT_SIZE + 3];
	char name[1024];
};

/* Chunks of answers, which the cache stores as they arrive */

enum {
	FILE_HAS_SYMBOL_TABLE = 1,
	FILE_HAS_LINES = 2,
	FILE_DEPENDS_ON_ROOT = 4, /**< Some root has a debug file of its own for it. */
};

struct chunk_header {
	uint32_t stage, entry_count;
	uint64_t file_flags;
};

#define NO_RECORD UINT32_MAX

/**
 * STAGE_SYMBOLS: `size` bytes from `address` on have the name at `record`.
 * STAGE_LINES: `address` has the `size` frames at `record`.
 * A name is the raw string and then the demangled one, which is empty if it is the same.
 */
struct chunk_entry {
	uint64_t address;
	uint32_t size, record;
};

/** In a symbol's `size`: the debug data's name for the function comes first. */
#define SYMBOL_YIELDS (1U << 31)

struct chunk_frame {
	uint32_t name, file; /**< How far before this frame they start; 0 for none. */
	uint32_t line, column, discriminator, start_line;
};

/** In a job on data, an entry's record is one of these. */
struct chunk_object {
	uint64_t size, hash;
	uint32_t name, file; /**< Records, or NO_RECORD. */
	uint32_t line, is_writable;
};
