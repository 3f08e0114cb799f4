/**
 * @file Uprobes on a target's allocator. A call is chosen on entry, and sampled when it returns:
 * then its block is known, and no return probe has its hand in the stack.
 */
#pragma once
#include "abi/alloc.h"
#include "bpf/sources/news.h"

volatile uint32_t alloc_interval;

NEWS_PROGRAMS(alloc)

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PROBED_PROCESSES);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct alloc_gate));
} alloc_gates SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_LIVE_BLOCKS);
	__uint(key_size, sizeof(uint64_t));
	__uint(value_size, sizeof(struct live_block));
} alloc_live SEC(".maps");

/** A thread's outermost call of the allocator. */
struct alloc_call {
	uint64_t time_ns, sp, pc, size;
	uint64_t result_at; /* or 0 if the block is returned */
	uint32_t interval;  /* or 0 if the call has not been chosen */
	uint16_t detail;
	uint8_t is_awaited; /* its return is still to come */
	uint8_t is_due;	    /* it will have none, and is to be sampled now */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct alloc_call));
} alloc_calls SEC(".maps");

/** Holds alloc_return(), so that the unwinder is verified once, and not for every function. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(uint32_t));
} alloc_sampler SEC(".maps");

/** The context of a uprobe. */
struct user_context {
	uint64_t regs[REG_COUNT];
};

/** Charge the current process for a call. @return NULL if it is not to be looked at. */
ABI_INLINE const struct alloc_gate *pass_gate(void)
{
	uint32_t pid = current_ids().pid;
	struct alloc_gate *gate = bpf_map_lookup_elem(&alloc_gates, &pid);
	if (!gate || !sources_are_on)
		return NULL;
	__sync_fetch_and_add(&gate->credit, -1);
	if (gate->is_open && gate->credit < 0) {
		gate->is_open = false;
		send_news(&alloc_news, NEWS_BUSY, pid);
	}
	return gate->is_open ? gate : NULL;
}

ABI_INLINE uint64_t block_key(uint64_t address)
{
	return abi_mix(space_key_of(current_task(), 0) + (bpf_get_current_pid_tgid() >> 32),
		       address);
}

/** A look-up takes no lock, and most blocks were never sampled. */
ABI_INLINE void forget_block(uint64_t address)
{
	uint64_t key = block_key(address);
	if (bpf_map_lookup_elem(&alloc_live, &key))
		bpf_map_delete_elem(&alloc_live, &key);
}

/** `address` is 0 if the block cannot be followed. */
VERIFIED_ONCE int sample_block(uint64_t address, uint64_t size, uint32_t interval, uint32_t detail)
{
	struct live_block block = { bpf_ktime_get_ns(), current_ids().pid };
	if (source_begin(block.time_ns, size, detail) != SOURCE_TAKEN)
		return 0;
	struct scratch *scratch = scratch_get();
	struct alloc_note *note = note_begin();
	if (!scratch || !note)
		return source_abandon();
	uint64_t key = address ? block_key(address) : 0;
	if (key && bpf_map_update_elem(&alloc_live, &key, &block, BPF_ANY)) {
		scratch->sample.detail |= ALLOC_NO_ROOM;
		key = 0;
	}
	*note = (struct alloc_note){ .interval = interval, .key = key };
	note_end(NOTE_ALLOC, sizeof(*note));
	return source_finish();
}

ABI_INLINE uint64_t return_address(const struct user_context *context)
{
	uint64_t address = context->regs[REG_LR];
	if (!ARCH_HAS_LINK_REGISTER)
		bpf_probe_read_user(&address, sizeof(address), (void *)context->regs[REG_SP]);
	return address;
}

/** Whether `outer` has made this call, as calloc may call malloc, and malloc mmap. */
ABI_INLINE bool is_inner(const struct user_context *context, const struct alloc_call *outer,
			 const struct alloc_call *call)
{
	enum {
		MAX_DEPTH = 64 << 10,
		MAX_CALL_NS = 1000000000, /* after longjmp, or a pause, a return never comes */
		NEARBY_CODE = 2048,
	};
	if (outer->sp - call->sp > MAX_DEPTH || call->time_ns - outer->time_ns > MAX_CALL_NS)
		return false;
	return outer->is_awaited ||
	       (outer->pc && call->size == outer->size &&
		return_address(context) - outer->pc + NEARBY_CODE < 2 * NEARBY_CODE);
}

/**
 * `call` has its size, and what the function's kind says of it. `freed` may be 0.
 * All that it uses is inline: on aarch64, 5.10 allows no tail call beside other calls.
 */
ABI_INLINE int enter_allocator(const struct user_context *context, struct alloc_call call,
			       uint64_t freed)
{
	const struct alloc_gate *gate = pass_gate();
	if (!gate)
		return 0;
	if (freed) /* now, before another thread can be given it */
		forget_block(freed);
	call.is_awaited = call.is_awaited && gate->has_returns;
	if (!call.is_awaited && call.detail & ALLOC_IS_MAPPING) /* it may be the allocator's own */
		return 0;
	call.time_ns = bpf_ktime_get_ns();
	call.sp = context->regs[REG_SP];
	call.pc = call.is_awaited ? 0 : context->regs[REG_PC];
	call.detail |= gate->is_partial ? ALLOC_IS_PARTIAL : 0;

	uint32_t tid = bpf_get_current_pid_tgid(), interval = alloc_interval;
	struct alloc_call *outer = bpf_map_lookup_elem(&alloc_calls, &tid);
	if (outer && is_inner(context, outer, &call))
		return 0;
	if (call.size && bpf_get_prandom_u32() < alloc_chance(call.size, interval))
		call.interval = interval;
	/* No allocator grants more than an address space holds. */
	call.is_due = call.interval && !call.is_awaited && !(call.size >> 47);
	if (outer)
		*outer = call;
	else
		bpf_map_update_elem(&alloc_calls, &tid, &call, BPF_ANY);
	if (call.is_due)
		bpf_tail_call((void *)context, &alloc_sampler, 0);
	return 0;
}

#define ARG(number) context->regs[REG_ARG##number]
#define ENTRY_PROGRAM(name, freed, ...)                                                            \
	SEC("uprobe") int alloc_##name(const struct user_context *context)                         \
	{                                                                                          \
		struct alloc_call call;                                                            \
		__builtin_memset(&call, 0, sizeof(call));                                          \
		call.is_awaited = true;                                                            \
		__VA_ARGS__;                                                                       \
		return enter_allocator(context, call, freed);                                      \
	}

ENTRY_PROGRAM(malloc, 0, call.size = ARG(0))
ENTRY_PROGRAM(calloc, 0, call.size = ARG(0) * ARG(1))
ENTRY_PROGRAM(realloc, ARG(0), call.size = ARG(1))
ENTRY_PROGRAM(memalign, 0, call.size = ARG(1))
ENTRY_PROGRAM(posix_memalign, 0, call.size = ARG(2), call.result_at = ARG(0))
ENTRY_PROGRAM(mremap, ARG(0), call.size = ARG(2), call.detail = ALLOC_IS_MAPPING)
/* An exception cannot pass a return probe, and would end the program. */
ENTRY_PROGRAM(new, 0, call.size = ARG(0), call.is_awaited = false)

/** Only new anonymous memory: not a file, a reservation, or a change to what is there. */
ABI_INLINE bool maps_memory(uint32_t protection, uint32_t flags)
{
	enum {
		FIXED = 0x10,
		ANONYMOUS = 0x20
	};
	return protection && (flags & (FIXED | ANONYMOUS)) == ANONYMOUS;
}

ENTRY_PROGRAM(mmap, 0, call.size = maps_memory(ARG(2), ARG(3)) ? ARG(1) : 0,
	      call.detail = ALLOC_IS_MAPPING)

SEC("uprobe")
int alloc_free(const struct user_context *context)
{
	if (pass_gate() && ARG(0))
		forget_block(ARG(0));
	return 0;
}

SEC("uprobe")
int alloc_return(const struct user_context *context)
{
	uint32_t tid = bpf_get_current_pid_tgid();
	struct alloc_call *call = bpf_map_lookup_elem(&alloc_calls, &tid);
	if (call && call->is_due) {
		call->is_due = false;
		sample_block(0, call->size, call->interval, call->detail);
		return 0;
	}
	if (!call || !call->is_awaited || context->regs[REG_SP] != call->sp + RETURN_POPS)
		return 0;
	call->is_awaited = false;
	if (!call->interval)
		return 0;
	uint64_t address = context->regs[REG_RESULT];
	if (call->result_at && ((uint32_t)address || bpf_probe_read_user(&address, sizeof(address),
									 (void *)call->result_at)))
		return 0;
	if ((int64_t)address > 0)
		sample_block(address, call->size, call->interval, call->detail);
	return 0;
}
