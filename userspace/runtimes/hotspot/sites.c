#include "userspace/runtimes/hotspot/sites.h"

#include "userspace/runtimes/hotspot/machine.h"
#include "userspace/unwind/infer.h"

/* The first PcDesc with a scope at or after an offset; or, past them all, the last. */
struct place {
	uint32_t from, to; /* the offsets that lead to it; `to` is its own */
	uint32_t scope;	   /* or 0 */
	bool is_past_all;
};

static bool find_place(struct jvm *jvm, const struct jvm_blob *blob, uint32_t offset,
		       struct place *out)
{
	enum {
		MAX_PC_DESCS_SIZE = 1 << 20
	};
	const struct jvm_layout *layout = &jvm->layout;
	uint8_t bytes[4096];
	size_t stride = layout->at[SIZE_OF_PC_DESC], batch = sizeof(bytes) / stride * stride;
	size_t total = MIN(blob->pc_descs_size, MAX_PC_DESCS_SIZE);
	*out = (struct place){ 0, UINT32_MAX, .is_past_all = true };
	for (size_t done = 0; done < total; done += batch) {
		size_t size = MIN(total - done, batch);
		if (!target_read(jvm->attachment.memory, blob->pc_descs + done, bytes, size))
			return false;
		for (const uint8_t *desc = bytes; desc + stride <= bytes + size; desc += stride) {
			uint32_t scope = jvm_member(layout, desc, PC_DESC_SCOPE);
			uint32_t at = jvm_member(layout, desc, PC_DESC_OFFSET);
			if (scope && at >= offset) {
				*out = (struct place){ out->from, at, scope };
				return true;
			}
			if (scope)
				*out = (struct place){ at + 1, UINT32_MAX, scope, true };
		}
	}
	return true;
}

/* Scopes lie just after their callers', and methods are near each other in the metadata. */
struct excerpt {
	uint64_t start;
	size_t size;
	uint8_t bytes[512];
};

static struct reader read_near(struct jvm *jvm, struct excerpt *excerpt, uint64_t base,
			       uint64_t offset)
{
	enum {
		LONGEST_ITEM = 16
	};
	uint64_t address = base + offset;
	if (address < excerpt->start || address + LONGEST_ITEM > excerpt->start + excerpt->size) {
		excerpt->start = address - MIN(offset, sizeof(excerpt->bytes) - LONGEST_ITEM);
		excerpt->size = target_read_some(jvm->attachment.memory, excerpt->start,
						 excerpt->bytes, sizeof(excerpt->bytes));
	}
	struct reader bytes = reader_of(excerpt->bytes, excerpt->size);
	reader_seek(&bytes, address - excerpt->start);
	return bytes;
}

/* @return the number of calls, or 0 unless they lead out to the blob's own method. */
static size_t read_calls(struct jvm *jvm, const struct jvm_blob *blob, uint32_t scope,
			 struct jvm_call *calls)
{
	struct excerpt scopes, metadata;
	scopes.start = scopes.size = metadata.start = metadata.size = 0;
	for (size_t count = 0; count < JVM_MAX_INLINED;) {
		struct reader packed = read_near(jvm, &scopes, blob->scopes, scope);
		scope = jvm_unpack(jvm, &packed);
		uint32_t index = jvm_unpack(jvm, &packed) - 1;
		int32_t bytecode = (int32_t)(jvm_unpack(jvm, &packed) - 1);
		struct reader slot = read_near(jvm, &metadata, blob->metadata, index * 8ULL);
		uint64_t address = reader_le64(&slot);
		const struct jvm_method *method =
			packed.failed ? NULL : jvm_method_at(jvm, address, false);
		if (!method || bytecode > method->bytecodes_size)
			return 0;
		calls[count++] = (struct jvm_call){ method, MAX(bytecode, JVM_ENTRY) };
		if (!scope)
			return address == blob->method ? count : 0;
	}
	return 0;
}

/* `place` is NULL if it could not be read. */
static struct jvm_site *new_site(struct jvm *jvm, struct jvm_blob *blob, const struct place *place)
{
	struct jvm_call calls[JVM_MAX_INLINED];
	size_t count = place && place->scope ? read_calls(jvm, blob, place->scope, calls) : 0;
	if (count && place->is_past_all) { /* what was inlined may have returned by now */
		calls[0] = calls[count - 1];
		count = 1;
	}
	if (!count && jvm_blob_is_method(blob)) {
		calls[0] =
			(struct jvm_call){ jvm_method_at(jvm, blob->method, false),
					   place && !place->scope ? JVM_ENTRY : JVM_NO_BYTECODE };
		count = calls[0].method != NULL;
	}
	struct jvm_site *site = jvm_allocate(jvm, sizeof(*site) + count * sizeof(*calls));
	if (!site)
		return NULL;
	*site = (struct jvm_site){ blob, jvm_calls_key(calls, count), .call_count = count };
	for (size_t i = 0; i < count; i++) {
		site->calls[i] = calls[i];
		site->doubted_ns = MAX(site->doubted_ns, calls[i].method->doubted_ns);
	}
	return site;
}

static enum jvm_evidence evidence_in_code(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc)
{
	uint64_t before = target_word(jvm->attachment.memory, pc - sizeof(before));
	if (jvm_is_gone(jvm))
		return RETURN_UNKNOWN;
	if (!jvm_ends_in_call(before))
		return RETURN_IMPOSSIBLE;
	/* One of these is where a virtual thread's frames begin. */
	return blob->kind == BLOB_NATIVE_WRAPPER ? RETURN_RECORDED : RETURN_FOLLOWS_CALL;
}

const struct jvm_site *jvm_site_returned_to(struct jvm *jvm, uint64_t pc)
{
	struct jvm_site *known = map_get_pointer(&jvm->sites, pc), *site;
	if (known && jvm_blob_holds(jvm, known->blob, false))
		return known;
	struct jvm_blob *blob = jvm_blob_at(jvm, pc, true);
	if (!blob)
		return NULL;
	struct place place = { 0 };
	bool is_placed =
		blob->kind == BLOB_COMPILED && find_place(jvm, blob, pc - blob->code, &place);
	if (!(site = new_site(jvm, blob, is_placed ? &place : NULL)))
		return NULL;
	site->evidence =
		blob->kind == BLOB_INTERPRETER || (is_placed && blob->code + place.to == pc)
			? RETURN_RECORDED
			: evidence_in_code(jvm, blob, pc);
	if (known && known->evidence != RETURN_IMPOSSIBLE && known->key != site->key)
		site->doubted_ns = jvm->drain_ns; /* both the old code and the new call from here */
	(void)map_put_pointer(&jvm->sites, pc, site);
	return site;
}

/* Instructions of one place that all run on to the same jump back out of it, or to none. */
struct stretch {
	uint64_t start, end;
	uint64_t target; /* of that jump, or 0 */
};

/* As long as it can be, so that a method needs few sites. */
static struct stretch stretch_around(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc,
				     const struct place *place)
{
	uint8_t bytes[1024];
	uint64_t low = blob->code + place->from - 1, high = MIN(blob->code + place->to, blob->end);
	uint64_t first = pc - low < sizeof(bytes) / 2 ? low : pc;
	struct reader code = reader_of(bytes, target_read_some(jvm->attachment.memory, first, bytes,
							       MIN(sizeof(bytes), high - first)));
	uint64_t at = first, after_jump_back = first, after_exit = first;
	while (at - first < code.size) {
		struct path path = path_from(at, true);
		uint64_t done = at - first, target = 0;
		enum path_event event =
			path_step(&path, reader_of(bytes + done, code.size - done), &target);
		if (path.pc == at && at >= pc)
			break;
		if (path.pc == at) { /* not understood, but an instruction starts at the PC */
			at = after_jump_back = after_exit = pc;
			continue;
		}
		at = path.pc;
		bool jumps = event == PATH_JUMPS || event == PATH_MAY_JUMP;
		if (jumps && target >= blob->code && target < low) {
			if (at > pc)
				return after_exit <= pc
					       ? (struct stretch){ after_exit, at, target }
					       : (struct stretch){ after_jump_back, after_exit };
			after_jump_back = after_exit = at;
		} else if (event == PATH_JUMPS ? target < low || target >= high
					       : !jumps && event != PATH_CONTINUES) {
			after_exit = at;
		}
	}
	return (struct stretch){ after_jump_back, MAX(at, pc + 1) };
}

/* With DebugNonSafepoints there are places between safepoints too, and those list no locals. */
static bool lists_locals(struct jvm *jvm, const struct jvm_blob *blob, uint32_t scope)
{
	enum {
		ITEMS_BEFORE_LOCALS = 3
	};
	uint8_t bytes[32];
	struct reader packed =
		reader_of(bytes, target_read_some(jvm->attachment.memory, blob->scopes + scope,
						  bytes, sizeof(bytes)));
	for (int i = 0; i < ITEMS_BEFORE_LOCALS; i++)
		jvm_unpack(jvm, &packed);
	return jvm_unpack(jvm, &packed);
}

/* The end of a loop, like a slow path, jumps back and so never reaches what lies after it. */
static void follow_back(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc,
			struct place *place)
{
	struct stretch stretch = stretch_around(jvm, blob, pc, place);
	struct place found;
	if (stretch.target && find_place(jvm, blob, stretch.target + 1 - blob->code, &found) &&
	    (place->is_past_all || lists_locals(jvm, blob, place->scope) ||
	     lists_locals(jvm, blob, found.scope)))
		*place = found;
	place->from = stretch.start + 1 - blob->code;
	place->to = stretch.end - blob->code;
}

/*
 * The compilers describe only calls and safepoints, so an instruction counts for the next of those
 * that it leads to. The prologue counts for the method's first line.
 */
const struct jvm_site *jvm_site_interrupted(struct jvm *jvm, struct jvm_blob *blob, uint64_t pc)
{
	uint32_t offset = pc + 1 - blob->code, prologue = blob->frame_complete - blob->code;
	for (const struct jvm_site *site = blob->leaves; site; site = site->next)
		if (offset >= site->from && offset <= site->to)
			return site;
	if (!jvm_blob_holds(jvm, blob, true))
		return NULL;
	if (blob->frame_complete < blob->code)
		prologue = 0;
	struct place place = { 0, prologue };
	bool is_placed = offset <= prologue || find_place(jvm, blob, offset, &place);
	if (is_placed && place.from)
		follow_back(jvm, blob, pc, &place);
	struct jvm_site *site = new_site(jvm, blob, is_placed ? &place : NULL);
	if (!site)
		return NULL;
	site->from = !is_placed ? offset : offset > prologue ? MAX(place.from, prologue + 1) : 0;
	site->to = is_placed ? place.to : offset;
	site->next = EXCHANGE(blob->leaves, site);
	return site;
}
