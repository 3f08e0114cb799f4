/** @file Read which goroutine a Go thread runs and its labels, and choose the stacks to copy. */
#pragma once
#include "abi/runtimes/go.h"
#include "bpf/runtimes/briefings.h"

/** The start of runtime.g, which assembly and cgo rely on. */
struct go_g {
	uint64_t stack_low, stack_high, unused[4], m;
	uint64_t sp, pc, self, context;
	/* Before Go 1.25 the first is a result, which is 0 whenever the link register matters. */
	uint64_t lr[2];
};

enum {
	/** In runtime.m. Before Go 1.25 it is a word later; the other word is never a running g. */
	GO_CURRENT_G_OFFSET = 184,
};

#define read_user(to, address) (!bpf_probe_read_user(&(to), sizeof(to), (void *)(address)))

/** @return whether `address` is one of a Go thread's g structures. */
VERIFIED_ONCE int read_go_thread_of(uint64_t address)
{
	struct scratch *scratch = scratch_get();
	uint64_t m, current[2];
	struct go_g g;
	if (!scratch || address % 8 || address < 1 << 16 ||
	    !read_user(m, address + __builtin_offsetof(struct go_g, m)) || m % 8 || m < 1 << 16 ||
	    !read_user(address, m) || !read_user(g, address) || g.m != m ||
	    !read_user(current, m + GO_CURRENT_G_OFFSET))
		return false;
	struct go_thread *go = &scratch->cold.state.go;
	go->m = m;
	go->system_low = g.stack_low;
	go->system_high = g.stack_high;
	go->saved.system_sp = g.sp;

	address = current[1] ?: current[0];
	if (address && read_user(g, address) && g.m == m && g.self == address) {
		go->goroutine = address;
		go->stack_low = g.stack_low;
		go->stack_high = g.stack_high;
		go->saved.sp = g.sp;
		go->pc = g.pc;
		go->lr = g.lr[0] ?: g.lr[1];
	}
	scratch->cold.state.go_switch = go->saved;
	return true;
}

VERIFIED_ONCE int read_go_thread(int64_t tls_offset)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	struct unwind_state *state = &scratch->cold.state;
	state->go = (struct go_thread){ 0 };
	state->go_switch = state->go.saved;
	struct task_struct *task = current_task();
	uint64_t thread_pointer = TASK_THREAD_POINTER(task), g;
	if (thread_pointer && read_user(g, thread_pointer + tls_offset) && read_go_thread_of(g))
		return true;
	return GO_MAY_LACK_TLS && read_go_thread_of(state->regs[GO_REG_G]);
}

/** Both addresses are of string headers. */
VERIFIED_ONCE int note_go_label(uint64_t key_address, uint64_t value_address)
{
	struct {
		const char *text;
		uint64_t size;
	} key, value;
	struct go_label_note *note = note_begin();
	if (!note || !read_user(key, key_address) || !read_user(value, value_address))
		return 0;
	uint64_t key_size = key.size, value_size = value.size;
	if (value_size > GO_MAX_LABEL_VALUE)
		value_size = GO_MAX_LABEL_VALUE;
	OPAQUE(key_size);
	OPAQUE(value_size);
	if (key_size > GO_MAX_LABEL_KEY || value_size > GO_MAX_LABEL_VALUE ||
	    bpf_probe_read_user(note->text, key_size, key.text) ||
	    bpf_probe_read_user(note->text + key_size, value_size, value.text))
		return 0;
	note->key_size = key_size;
	note->value_size = value_size;
	return note_end(NOTE_GO_LABEL, sizeof(*note) + key_size + value_size);
}

/* A bucket of a map[string]string before Go 1.24: eight hash bytes, keys and values, and a link. */
enum {
	GO_STRING_SIZE = 16,
	GO_BUCKET_SLOTS = 8,
	GO_BUCKET_KEYS = 8,
	GO_BUCKET_VALUES = GO_BUCKET_KEYS + GO_BUCKET_SLOTS * GO_STRING_SIZE,
	GO_BUCKET_OVERFLOW = GO_BUCKET_VALUES + GO_BUCKET_SLOTS * GO_STRING_SIZE,
	GO_BUCKET_SIZE = GO_BUCKET_OVERFLOW + 8,
	GO_LEAST_HASH = 5,
	GO_MAX_BUCKETS = 8,
};

/* Calls may nest only eight deep, so a map's keys are listed first and noted afterwards. */
VERIFIED_ONCE int list_go_key(uint64_t address, uint32_t hash)
{
	struct scratch *scratch = scratch_get();
	if (scratch && hash >= GO_LEAST_HASH && scratch->go_key_count < GO_MAX_LABELS)
		scratch->go_keys[scratch->go_key_count++ % GO_MAX_LABELS] = address;
	return 0;
}

/** @return the next bucket in its chain, or 0. */
VERIFIED_ONCE uint64_t list_go_bucket(uint64_t bucket)
{
	uint64_t hashes, next;
	if (!bucket || !read_user(hashes, bucket))
		return 0;
#pragma nounroll
	for (uint64_t slot = 0; slot < GO_BUCKET_SLOTS; slot++, hashes >>= 8)
		list_go_key(bucket + GO_BUCKET_KEYS + slot * GO_STRING_SIZE, (uint8_t)hashes);
	return read_user(next, bucket + GO_BUCKET_OVERFLOW) ? next : 0;
}

ABI_INLINE void note_go_label_map(struct scratch *scratch, uint64_t labels)
{
	struct {
		uint64_t count;
		uint8_t flags, log_buckets, unused[6];
		uint64_t buckets;
	} map;
	if (!read_user(labels, labels) || !read_user(map, labels))
		return;
	scratch->go_key_count = 0;
#pragma nounroll
	for (uint64_t i = 0; i < GO_MAX_BUCKETS && !(i >> (map.log_buckets & 63)); i++)
		list_go_bucket(list_go_bucket(map.buckets + i * GO_BUCKET_SIZE));
#pragma nounroll
	for (uint64_t i = 0; i < GO_MAX_LABELS && i < scratch->go_key_count; i++)
		note_go_label(scratch->go_keys[i],
			      scratch->go_keys[i] + GO_BUCKET_VALUES - GO_BUCKET_KEYS);
}

ABI_INLINE void note_go_label_list(uint64_t labels)
{
	struct {
		uint64_t pairs, count, capacity;
	} list;
	if (!read_user(list, labels) || list.count > list.capacity)
		return;
#pragma nounroll
	for (uint64_t i = 0; i < GO_MAX_LABELS && i < list.count; i++) {
		uint64_t key = list.pairs + i * 2 * GO_STRING_SIZE;
		note_go_label(key, key + GO_STRING_SIZE);
	}
}

VERIFIED_ONCE int note_go(uint64_t space_key, uint64_t program_key)
{
	struct scratch *scratch = scratch_get();
	const struct go_briefing *briefing = briefing_of(space_key, RUNTIME_GO);
	if (!briefing)
		briefing = briefing_of(program_key, RUNTIME_GO);
	if (!scratch || !briefing)
		return 0;
	struct unwind_state *state = &scratch->cold.state;
	read_go_thread(briefing->tls_offset);
	state->knows_go = true;
	uint64_t labels;
	if (!state->go.goroutine || !briefing->labels_offset ||
	    !read_user(labels, state->go.goroutine + briefing->labels_offset) || !labels)
		return 0;
	if (briefing->labels_are_map)
		note_go_label_map(scratch, labels);
	else
		note_go_label_list(labels);
	return 0;
}

/** The first frame record on the goroutine's stack, if frame pointers lead there soon; or 0. */
VERIFIED_ONCE uint64_t find_goroutine_record(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	uint64_t record = scratch->cold.state.fp;
#pragma nounroll
	for (int i = 0; i < 16; i++) {
		if (go_is_on_goroutine(&scratch->cold.state.go, record))
			return record;
		if (!record || !read_user(record, record))
			break;
	}
	return 0;
}

/** Where to copy a goroutine's stack from while its thread is on another. */
VERIFIED_ONCE uint64_t goroutine_copy_start(void)
{
	enum {
		/* A signal may have stopped a leaf that has no frame record. */
		BELOW_RECORD = 1024,
	};
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	const struct go_thread *go = &scratch->cold.state.go;
	/* Neither a signal nor a call to the vDSO saves SP, so that may be an old one. */
	uint64_t start = scratch->cold.state.go_switch.sp, record = find_goroutine_record();
	if (record && (!go_is_on_goroutine(go, start) || record + 16 < start))
		start = record - go->stack_low > BELOW_RECORD ? record - BELOW_RECORD
							      : go->stack_low;
	if (go_is_on_goroutine(go, start))
		return start;
	return go->stack_high - go->stack_low > BLIND_COPY ? go->stack_high - BLIND_COPY
							   : go->stack_low;
}

/** Where the stack that the thread started on ends. */
VERIFIED_ONCE uint64_t go_system_top(void)
{
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return 0;
	const struct go_thread *go = &scratch->cold.state.go;
	struct task_struct *task = current_task();
	/* A thread that Go has made by itself keeps its thread pointer inside its m. */
	uint64_t thread_top = TASK_THREAD_POINTER(task);
	uint64_t top = nearest_stack_top(scratch, go->system_low,
					 thread_top - go->m < STACK_PIECE_SIZE ? 0 : thread_top);
	return top - go->system_low < MAX_STACK_SIZE ? top : go->system_high;
}

/**
 * A Go thread may be on three stacks at once: a signal's, its own and a goroutine's. The largest
 * is the sample's copy, and the others go as notes. @return false if it is no Go thread.
 */
VERIFIED_ONCE int plan_go_stack_copy(void)
{
	enum {
		/* The thread's own stack holds more than this only while C is calling Go. */
		IDLE_SYSTEM_DEPTH = 160,
		/* How much of it a signal is taken to have interrupted. */
		INTERRUPTED_SYSTEM_DEPTH = 4096,
	};
	struct scratch *scratch = scratch_get();
	if (!scratch)
		return false;
	struct unwind_state *state = &scratch->cold.state;
	const struct go_thread *go = &state->go;
	/* A new process is in no briefing yet, but its first samples should be whole too. */
	if (!state->knows_go && !scratch->sample.generation)
		state->knows_go = read_go_thread(GO_USUAL_TLS_OFFSET);
	if (!state->knows_go || !go->m)
		return false;

	uint64_t sp = state->sp, system_sp = state->go_switch.system_sp;
	struct stack_range signal = signal_stack();
	struct stack_range goroutine = { sp, go->stack_high }, system = { sp, go_system_top() };
	if (go_is_on_goroutine(go, sp)) {
		system.start =
			go->system_high - system_sp > IDLE_SYSTEM_DEPTH ? system_sp : system.end;
	} else {
		goroutine.start = goroutine_copy_start();
		if (sp - signal.start < signal.end - signal.start) {
			note_stack(sp, signal.end);
			system.start = system_sp - INTERRUPTED_SYSTEM_DEPTH;
		} else if (system.end - sp > MAX_STACK_SIZE) {
			return false; /* C has moved to a stack of its own */
		}
	}
	bool is_system_larger = system.end - system.start > goroutine.end - goroutine.start;
	struct stack_range smaller = is_system_larger ? goroutine : system;
	struct stack_range larger = is_system_larger ? system : goroutine;
	note_stack(smaller.start, smaller.end);
	plan_stack_copy(larger.start, larger.end);
	return true;
}
