/**
 * @file Tell profilers which service a program is and which span each thread is in, by
 * OpenTelemetry's process and thread context. For C and C++ on Linux; there is nothing to link.
 *
 *	wick_context_publish("checkout");
 *	int tenant = wick_context_key("tenant");
 *	...
 *	struct wick_span span;
 *	wick_span_init(&span, trace_id, span_id);
 *	wick_span_set_request(&span, root_span_id, "GET /cart");
 *	wick_span_set(&span, tenant, "acme");
 *	struct wick_span *outer = wick_span_enter(&span);
 *	handle_request();
 *	wick_span_enter(outer);
 *
 * Readers other than wick need a program to be linked with
 * -Wl,--export-dynamic-symbol=otel_thread_ctx_v1. So does wick, if its code was built with -fPIC.
 */
#pragma once
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#else
/* Strict C hides it. */
/* NOLINTNEXTLINE(readability-redundant-declaration,readability-named-parameter) */
long syscall(long, ...);
#endif

/** It must stay where it is for as long as a thread is in it. Only that thread may change it. */
struct wick_span {
	uint8_t trace_id[16], span_id[8];
	uint8_t valid, trace_flags;
	uint16_t attributes_size;
	uint8_t attributes[612];
};

/**
 * Name the service, for this process and those that it forks. Call it first; again to rename.
 * @return 0; -EEXIST if something else in the process publishes a context; or another errno.
 */
static inline int wick_context_publish(const char *service_name);
/** @return the number of a label's key, the same for the same name; or a negative errno. */
static inline int wick_context_key(const char *name);

/** Ids are in W3C's byte order. With NULL for both, the span only carries labels. */
static inline void wick_span_init(struct wick_span *span, const uint8_t trace_id[16],
				  const uint8_t span_id[8]);
/** Add or replace a label. @return false if the key is bad, or the value too long for the span. */
static inline bool wick_span_set(struct wick_span *span, int key, const char *value);
/** Name the request's first span in this process, and, unless it is NULL, its endpoint. */
static inline bool wick_span_set_request(struct wick_span *span, const uint8_t root_span_id[8],
					 const char *endpoint);
/** Put this thread in `span`, or with NULL in none. @return the span that it was in. */
static inline struct wick_span *wick_span_enter(struct wick_span *span);

/* The rest is the implementation. Weak definitions let every file of a program share its state. */

enum {
	WICK_KEY_INDEX_ROOT_SPAN_,
	WICK_KEY_INDEX_ENDPOINT_,
	WICK_MAX_KEYS_ = 256,
	WICK_MAX_NAME_ = 255,
	WICK_KEYS_SIZE_ = 8192,
	WICK_MAPPING_SIZE_ = 16384,
};

struct wick_context_header_ {
	char signature[8];
	uint32_t version, payload_size;
	uint64_t published_ns, payload;
};

struct wick_context_state_ {
	struct wick_context_header_ *header;
	uint64_t published_ns;
	int64_t static_offset;
	size_t keys_size;
	char service_name[WICK_MAX_NAME_ + 1];
	char keys[WICK_KEYS_SIZE_]; /* each ends with a NUL */
};

#define WICK_SHARED_ __attribute__((weak, visibility("default")))
/* NOLINTBEGIN(misc-definitions-in-headers) */
WICK_SHARED_ __thread struct wick_span *volatile otel_thread_ctx_v1;
WICK_SHARED_ struct wick_context_state_ wick_context_state_v1_;
WICK_SHARED_ pthread_mutex_t wick_context_lock_v1_ = PTHREAD_MUTEX_INITIALIZER;
/* NOLINTEND(misc-definitions-in-headers) */
#undef WICK_SHARED_

/* A protobuf field's length takes two bytes here, so that it can be filled in afterwards. */
static inline uint8_t *wick_field_open_(uint8_t **at, int field)
{
	**at = (uint8_t)(field << 3 | 2);
	return *at += 3;
}

static inline void wick_field_close_(const uint8_t *at, uint8_t *body)
{
	body[-2] = (uint8_t)((at - body) | 0x80);
	body[-1] = (uint8_t)((at - body) >> 7);
}

static inline void wick_field_text_(uint8_t **at, int field, const char *text)
{
	uint8_t *body = wick_field_open_(at, field);
	while (*text)
		*(*at)++ = (uint8_t)*text++;
	wick_field_close_(*at, body);
}

/* Begin a KeyValue, and in it its value. */
static inline void wick_pair_open_(uint8_t **at, int field, const char *key, uint8_t *bodies[2])
{
	bodies[0] = wick_field_open_(at, field);
	wick_field_text_(at, 1, key);
	bodies[1] = wick_field_open_(at, 2);
}

static inline void wick_pair_close_(const uint8_t *at, uint8_t *bodies[2])
{
	wick_field_close_(at, bodies[0]);
	wick_field_close_(at, bodies[1]);
}

static inline uint8_t *wick_context_encode_(const struct wick_context_state_ *state, uint8_t *at)
{
	uint8_t *pair[2], *list = wick_field_open_(&at, 1);
	wick_pair_open_(&at, 1, "service.name", pair);
	wick_field_text_(&at, 1, state->service_name);
	wick_pair_close_(at, pair);
	wick_field_close_(at, list);

	wick_pair_open_(&at, 2, "threadlocal.schema_version", pair);
	wick_field_text_(&at, 1, "tlsdesc_v1_dev");
	wick_pair_close_(at, pair);

	wick_pair_open_(&at, 2, "threadlocal.attribute_key_map", pair);
	list = wick_field_open_(&at, 5);
	for (size_t i = 0; i < state->keys_size; i += strlen(state->keys + i) + 1) {
		uint8_t *item = wick_field_open_(&at, 1);
		wick_field_text_(&at, 1, state->keys + i);
		wick_field_close_(at, item);
	}
	wick_field_close_(at, list);
	wick_pair_close_(at, pair);

	wick_pair_open_(&at, 2, "wick.threadlocal_offset", pair);
	*at++ = 3 << 3;
	uint64_t rest = (uint64_t)state->static_offset;
	for (; rest >= 0x80; rest >>= 7)
		*at++ = (uint8_t)(rest | 0x80);
	*at++ = (uint8_t)rest;
	wick_pair_close_(at, pair);
	return at;
}

/* Linux's own numbers stand for the constants that strict C hides. */
static inline void wick_context_update_(struct wick_context_state_ *state)
{
	const long boot_time = 7, set_vma = 0x53564d41;
	struct wick_context_header_ *header = state->header;
	uint8_t *payload = (uint8_t *)(header + 1);
	__atomic_store_n(&header->published_ns, 0, __ATOMIC_SEQ_CST);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	memcpy(header->signature, "OTEL_CTX", sizeof(header->signature));
	header->version = 2;
	header->payload = (uintptr_t)payload;
	header->payload_size = (uint32_t)(wick_context_encode_(state, payload) - payload);
	struct timespec now = { 0, 0 };
	syscall(SYS_clock_gettime, boot_time, &now);
	uint64_t now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	state->published_ns = now_ns > state->published_ns ? now_ns : state->published_ns + 1;
	__atomic_store_n(&header->published_ns, state->published_ns, __ATOMIC_SEQ_CST);
	/* Some readers watch for this call, even where it fails. */
	syscall(SYS_prctl, set_vma, 0L, header, (long)WICK_MAPPING_SIZE_, "OTEL_CTX");
}

static inline int wick_context_map_(struct wick_context_state_ *state)
{
	const long close_on_exec = 1, never_executable = 8, leave_out_of_forks = 10;
	long fd = syscall(SYS_memfd_create, "OTEL_CTX", close_on_exec | never_executable);
	if (fd < 0 && errno == EINVAL) /* before Linux 6.3 */
		fd = syscall(SYS_memfd_create, "OTEL_CTX", close_on_exec);
	if (fd < 0)
		return -errno;
	void *memory = MAP_FAILED;
	if (syscall(SYS_ftruncate, fd, (long)WICK_MAPPING_SIZE_) == 0)
		memory = mmap(NULL, WICK_MAPPING_SIZE_, PROT_READ | PROT_WRITE, MAP_PRIVATE,
			      (int)fd, 0);
	int rc = memory == MAP_FAILED ? -errno : 0;
	close((int)fd);
	if (memory == MAP_FAILED)
		return rc;
	syscall(SYS_madvise, memory, (long)WICK_MAPPING_SIZE_, leave_out_of_forks);
	state->header = (struct wick_context_header_ *)memory;
	return 0;
}

static inline void wick_context_lock_(void)
{
	pthread_mutex_lock(&wick_context_lock_v1_);
}

static inline void wick_context_unlock_(void)
{
	pthread_mutex_unlock(&wick_context_lock_v1_);
}

static inline void wick_context_inherit_(void)
{
	struct wick_context_state_ *state = &wick_context_state_v1_;
	int saved = errno;
	state->header = NULL;
	if (wick_context_map_(state) == 0 && state->header)
		wick_context_update_(state);
	errno = saved;
	wick_context_unlock_();
}

/* Two lists of keys in one process would give labels the wrong names. */
static inline bool wick_context_is_taken_(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool is_taken = false;
	for (char line[512]; maps && !is_taken && fgets(line, sizeof(line), maps);)
		is_taken = strstr(line, ":OTEL_CTX") != NULL;
	if (maps)
		fclose(maps);
	return is_taken;
}

/* In a program's own code the variable is at one distance from every thread's pointer. */
static inline int64_t wick_context_static_offset_(void)
{
	uintptr_t thread = 0;
#if defined(__PIC__) && !defined(__PIE__)
	return 0;
#elif defined(__x86_64__)
	__asm__("mov %%fs:0, %0" : "=r"(thread));
#elif defined(__aarch64__)
	__asm__("mrs %0, tpidr_el0" : "=r"(thread));
#endif
	return thread ? (int64_t)((uintptr_t)&otel_thread_ctx_v1 - thread) : 0;
}

static inline int wick_context_begin_(struct wick_context_state_ *state)
{
	static const char first_keys[] = "local_root_span_id\0endpoint";
	int rc = wick_context_is_taken_() ? -EEXIST : wick_context_map_(state);
	if (rc < 0 || state->keys_size)
		return rc;
	memcpy(state->keys, first_keys, sizeof(first_keys));
	__atomic_store_n(&state->keys_size, sizeof(first_keys), __ATOMIC_RELAXED);
	state->static_offset = wick_context_static_offset_();
	return -pthread_atfork(wick_context_lock_, wick_context_unlock_, wick_context_inherit_);
}

static inline int wick_context_publish(const char *service_name)
{
	struct wick_context_state_ *state = &wick_context_state_v1_;
	if (!service_name || strlen(service_name) > WICK_MAX_NAME_)
		return -EINVAL;
	wick_context_lock_();
	int rc = state->header ? 0 : wick_context_begin_(state);
	if (state->header) {
		memcpy(state->service_name, service_name, strlen(service_name) + 1);
		wick_context_update_(state);
	}
	wick_context_unlock_();
	return rc;
}

static inline int wick_context_key(const char *name)
{
	struct wick_context_state_ *state = &wick_context_state_v1_;
	size_t size = name ? strlen(name) + 1 : 0, at = 0;
	if (size < 2 || size > 129)
		return -EINVAL;
	wick_context_lock_();
	int key = 0;
	for (; at < state->keys_size && strcmp(state->keys + at, name) != 0; key++)
		at += strlen(state->keys + at) + 1;
	if (!state->header) {
		key = -ENOENT;
	} else if (at == state->keys_size) {
		if (key == WICK_MAX_KEYS_ || at + size > WICK_KEYS_SIZE_) {
			key = -ENOSPC;
		} else {
			memcpy(state->keys + at, name, size);
			__atomic_store_n(&state->keys_size, at + size, __ATOMIC_RELAXED);
			wick_context_update_(state);
		}
	}
	wick_context_unlock_();
	return key;
}

/* A profiler interrupts the thread as a signal would, so only the compiler has to keep order. */
static inline void wick_span_mark_(struct wick_span *span, uint8_t valid)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	*(volatile uint8_t *)&span->valid = valid;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline void wick_span_init(struct wick_span *span, const uint8_t trace_id[16],
				  const uint8_t span_id[8])
{
	wick_span_mark_(span, 0);
	memset(span, 0, sizeof(*span) - sizeof(span->attributes));
	if (trace_id && span_id) {
		memcpy(span->trace_id, trace_id, sizeof(span->trace_id));
		memcpy(span->span_id, span_id, sizeof(span->span_id));
	}
	wick_span_mark_(span, 1);
}

static inline bool wick_span_set(struct wick_span *span, int key, const char *value)
{
	if (key < 0 || key >= WICK_MAX_KEYS_ || !value ||
	    !__atomic_load_n(&wick_context_state_v1_.keys_size, __ATOMIC_RELAXED))
		return false;
	uint8_t *old = span->attributes, *end = old + span->attributes_size;
	while (old < end && *old != key)
		old += 2 + old[1];
	size_t length = strlen(value), old_size = old < end ? 2U + old[1] : 0;
	size_t size = span->attributes_size - old_size + 2 + length;
	if (length > UINT8_MAX || size > sizeof(span->attributes))
		return false;
	wick_span_mark_(span, 0);
	memmove(old, old + old_size, (size_t)(end - old) - old_size);
	end -= old_size;
	end[0] = (uint8_t)key;
	end[1] = (uint8_t)length;
	memcpy(end + 2, value, end[1]);
	span->attributes_size = (uint16_t)size;
	wick_span_mark_(span, 1);
	return true;
}

static inline bool wick_span_set_request(struct wick_span *span, const uint8_t root_span_id[8],
					 const char *endpoint)
{
	char hex[17] = "";
	for (int i = 0; i < 16; i++)
		hex[i] = "0123456789abcdef"[root_span_id[i / 2] >> (i % 2 ? 0 : 4) & 15];
	return wick_span_set(span, WICK_KEY_INDEX_ROOT_SPAN_, hex) &&
	       (!endpoint || wick_span_set(span, WICK_KEY_INDEX_ENDPOINT_, endpoint));
}

static inline struct wick_span *wick_span_enter(struct wick_span *span)
{
	struct wick_span *outer = otel_thread_ctx_v1;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	otel_thread_ctx_v1 = span;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return outer;
}

#ifdef __cplusplus
}

/** Keeps the thread in a span until the end of the scope. */
class wick_scope
{
      public:
	explicit wick_scope(wick_span &span) : outer(wick_span_enter(&span))
	{
	}
	~wick_scope()
	{
		wick_span_enter(outer);
	}
	wick_scope(const wick_scope &) = delete;
	wick_scope &operator=(const wick_scope &) = delete;

      private:
	wick_span *outer;
};
#endif
