#include "userspace/runtimes/hotspot/blobs.h"

#include "base/clock.h"
#include "base/text.h"

/* Code that ran this lately may have run in the samples of this drain too. */
#define LATELY_NS (3 * NS_PER_SECOND)

enum {
	MAX_BLOB_SIZE = 16 << 20,
	MAX_FRAME_WORDS = 128 << 10,
	MAX_BLOB_NAME_SIZE = 64,
};

bool jvm_read_heaps(struct jvm *jvm)
{
	enum {
		LEAST_SHIFT = 4,
		MOST_SHIFT = 12
	};
	const uint64_t *at = jvm->layout.at;
	uint64_t array = jvm_fetch(jvm, 0, STATIC_HEAPS);
	uint64_t count = jvm_fetch(jvm, array, ARRAY_LENGTH);
	uint64_t items = jvm_fetch(jvm, array, ARRAY_ITEMS);
	struct hotspot_briefing found = { .compile_id_offset = at[SIZE_OF_BLOCK_HEADER] +
							       at[NMETHOD_COMPILE_ID] };
	if (!count || count > HOTSPOT_MAX_HEAPS)
		return false;
	for (size_t i = 0; i < count; i++) {
		uint64_t heap = target_word(jvm->attachment.memory, items + i * sizeof(uint64_t));
		uint64_t start = jvm_fetch(jvm, heap + at[HEAP_MEMORY], SPACE_START);
		uint64_t size = jvm_fetch(jvm, heap + at[HEAP_MEMORY], SPACE_END) - start;
		found.heaps[i] = (struct hotspot_heap){
			start, size, jvm_fetch(jvm, heap + at[HEAP_SEGMENT_MAP], SPACE_START)
		};
		found.segment_shift = jvm_fetch(jvm, heap, HEAP_SEGMENT_SHIFT);
		if (!start || start > INT64_MAX || !size || size > UINT32_MAX ||
		    found.segment_shift < LEAST_SHIFT || found.segment_shift > MOST_SHIFT)
			return false;
	}
	jvm->code_cache = found;
	return true;
}

/* Where the block that holds `address` starts, or 0. */
static uint64_t find_block(struct jvm *jvm, uint64_t address)
{
	const struct hotspot_heap *heap = jvm_heap_of(jvm, address);
	if (!heap)
		return 0;
	uint32_t shift = jvm->code_cache.segment_shift;
	uint64_t segment = (address - heap->start) >> shift, first = segment + 1;
	uint64_t lowest = segment - MIN(segment, (uint64_t)MAX_BLOB_SIZE >> shift);
	for (uint8_t map[1024];; segment -= map[segment - first]) {
		if (segment < first) {
			first = segment - MIN(segment, sizeof(map) - 1);
			if (!target_read(jvm->attachment.memory, heap->segment_map + first, map,
					 segment - first + 1))
				return 0;
		}
		uint8_t step = map[segment - first];
		if (!step)
			return heap->start + (segment << shift);
		if (step == HOTSPOT_FREE_SEGMENT || step > segment - lowest)
			return 0;
	}
}

static bool read_header(struct jvm *jvm, uint64_t block, struct jvm_object *header)
{
	uint8_t bytes[2 * JVM_OBJECT_SIZE] = { 0 };
	size_t skipped = jvm->layout.at[SIZE_OF_BLOCK_HEADER];
	size_t size = jvm_extent(&jvm->layout, BLOB_NAME, NMETHOD_SCOPES);
	/* A stub at the end of a heap may be smaller than a method's header. */
	size_t got = target_read_some(jvm->attachment.memory, block, bytes, skipped + size);
	memcpy(header->bytes, bytes + skipped, size);
	return got > skipped && jvm_member(&jvm->layout, bytes, BLOCK_IS_USED);
}

static uint64_t identity_of(const struct jvm *jvm, const struct jvm_object *header, bool is_method)
{
	uint64_t hash = hash_word(jvm_get(jvm, header, BLOB_NAME), jvm_get(jvm, header, BLOB_SIZE));
	return is_method ? hash_word(hash, jvm_get(jvm, header, NMETHOD_COMPILE_ID)) : hash;
}

/* Newer versions keep offsets where older ones keep addresses. */
static uint64_t place_of(const struct jvm *jvm, const struct jvm_object *header,
			 enum jvm_field field, uint64_t base)
{
	return jvm_get(jvm, header, field) + (jvm->layout.width[field] == 8 ? 0 : base);
}

static void describe_method(const struct jvm *jvm, const struct jvm_object *header,
			    struct jvm_blob *blob)
{
	const uint8_t *has = jvm->layout.width;
	blob->method = jvm_get(jvm, header, NMETHOD_METHOD);
	blob->compile_id = jvm_get(jvm, header, NMETHOD_COMPILE_ID);
	blob->verified_entry = place_of(jvm, header, NMETHOD_VERIFIED_ENTRY, blob->code);
	blob->frame_complete = blob->code + (int16_t)jvm_get(jvm, header, BLOB_FRAME_COMPLETE);
	if (blob->kind != BLOB_COMPILED)
		return;
	blob->osr_entry = jvm_get(jvm, header, NMETHOD_OSR_ENTRY);
	blob->deopt_handlers[0] = place_of(jvm, header, NMETHOD_DEOPT_HANDLER, blob->start);
	blob->deopt_handlers[1] = place_of(jvm, header, NMETHOD_DEOPT_MH_HANDLER, blob->start);
	blob->original_pc_offset = (int32_t)jvm_get(jvm, header, NMETHOD_ORIGINAL_PC);

	/* Java 23 moved the debug information out of the code cache, and 25 the metadata. */
	bool is_apart = has[NMETHOD_IMMUTABLE_DATA];
	uint64_t base = is_apart ? jvm_get(jvm, header, NMETHOD_IMMUTABLE_DATA) : blob->start;
	blob->pc_descs = place_of(jvm, header, NMETHOD_PC_DESCS, base);
	blob->scopes = place_of(jvm, header, NMETHOD_SCOPES, base);
	blob->pc_descs_size =
		(is_apart ? blob->scopes : place_of(jvm, header, NMETHOD_DEPENDENCIES, base)) -
		blob->pc_descs;
	uint64_t data = is_apart ? place_of(jvm, header, BLOB_DATA, blob->start) : blob->start;
	blob->metadata = has[BLOB_MUTABLE_DATA] ? jvm_get(jvm, header, BLOB_MUTABLE_DATA) +
							  jvm_get(jvm, header, BLOB_RELOCATION_SIZE)
						: place_of(jvm, header, NMETHOD_METADATA, data);
}

static enum jvm_blob_kind kind_of(const char *name)
{
	static const struct {
		const char *name;
		enum jvm_blob_kind kind;
	} kinds[] = {
		{ "nmethod", BLOB_COMPILED },
		{ "native nmethod", BLOB_NATIVE_WRAPPER },
		{ "Interpreter", BLOB_INTERPRETER },
		{ "vtable chunks", BLOB_TRAMPOLINE },
		{ "I2C/C2I adapters", BLOB_TRAMPOLINE },
		{ "MethodHandles adapters", BLOB_TRAMPOLINE },
		{ "InlineCacheBuffer", BLOB_TRAMPOLINE },
	};
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		if (!strcmp(name, kinds[i].name))
			return kinds[i].kind;
	return BLOB_STUB;
}

static struct jvm_blob *read_blob(struct jvm *jvm, uint64_t block, uint64_t address)
{
	struct jvm_object header;
	if (!block || !read_header(jvm, block, &header))
		return NULL;
	uint64_t start = block + jvm->layout.at[SIZE_OF_BLOCK_HEADER];
	uint64_t size = jvm_get(jvm, &header, BLOB_SIZE);
	uint64_t name_address = jvm_get(jvm, &header, BLOB_NAME);
	char name[MAX_BLOB_NAME_SIZE] = "nmethod";
	if (size > MAX_BLOB_SIZE || address - start >= size || !name_address ||
	    (name_address != jvm->nmethod_name &&
	     !target_read_text(jvm->attachment.memory, name_address, name, sizeof(name))))
		return NULL;
	enum jvm_blob_kind kind = kind_of(name);
	size_t name_size = kind > BLOB_INTERPRETER ? strlen(name) + sizeof("[]") : 0;
	struct jvm_blob *blob = jvm_allocate(jvm, sizeof(*blob) + name_size);
	if (!blob)
		return NULL;
	uint64_t frame_words = jvm_get(jvm, &header, BLOB_FRAME_WORDS);
	*blob = (struct jvm_blob){
		.start = start,
		.end = start + size,
		.kind = kind,
		.frame_size = frame_words > MAX_FRAME_WORDS ? 0 : frame_words * sizeof(uint64_t),
		.epoch = jvm->compilations.epoch,
		.checked_ns = jvm->drain_ns,
		.used_ns = jvm->drain_ns,
		.code = place_of(jvm, &header, BLOB_CODE, start),
	};
	if (name_size) {
		stpcpy(stpcpy(stpcpy((char *)(blob + 1), "["), name), "]");
		blob->name = (char *)(blob + 1);
	}
	if (kind == BLOB_COMPILED)
		jvm->nmethod_name = name_address;
	if (jvm_blob_is_method(blob))
		describe_method(jvm, &header, blob);
	blob->identity = identity_of(jvm, &header, jvm_blob_is_method(blob));
	return blob;
}

static size_t count_below(const struct jvm *jvm, uint64_t address)
{
	return vec_count_while(&jvm->blobs, blob, (*blob)->end <= address);
}

/* In place of those that it overlaps. */
static bool insert(struct jvm *jvm, struct jvm_blob *blob)
{
	if (vec_reserve(&jvm->blobs, 1) < 0)
		return false;
	struct jvm_blob **items = jvm->blobs.items;
	size_t first = count_below(jvm, blob->start), last = first;
	for (; last < jvm->blobs.count && items[last]->start < blob->end; last++) {
		items[last]->is_dead = true;
		if (jvm->drain_ns - items[last]->used_ns < LATELY_NS)
			blob->doubted_ns = jvm->drain_ns;
	}
	memmove(items + first + 1, items + last, (jvm->blobs.count - last) * sizeof(void *));
	items[first] = blob;
	jvm->blobs.count += 1 - (last - first);
	return true;
}

bool jvm_blob_holds(struct jvm *jvm, struct jvm_blob *blob, bool rereads)
{
	if (blob->is_dead)
		return false;
	if (blob->kind != BLOB_INTERPRETER && (rereads ? blob->checked_ns != jvm->drain_ns
						       : blob->epoch != jvm->compilations.epoch)) {
		struct jvm_object header;
		bool is_there =
			read_header(jvm, blob->start - jvm->layout.at[SIZE_OF_BLOCK_HEADER],
				    &header) &&
			identity_of(jvm, &header, jvm_blob_is_method(blob)) == blob->identity;
		if (!is_there && !jvm_left_it(jvm, blob->epoch == jvm->compilations.epoch)) {
			blob->is_dead = true;
			return false;
		}
		blob->epoch = jvm->compilations.epoch;
		blob->checked_ns = jvm->drain_ns;
	}
	blob->used_ns = jvm->drain_ns;
	return true;
}

/* `block` is 0 if it is not known. */
static struct jvm_blob *find_blob(struct jvm *jvm, uint64_t address, uint64_t block, bool rereads)
{
	size_t at = count_below(jvm, address);
	struct jvm_blob *blob = at < jvm->blobs.count ? jvm->blobs.items[at] : NULL;
	if (blob && blob->start <= address && jvm_blob_holds(jvm, blob, rereads))
		return blob;
	blob = read_blob(jvm, block ?: find_block(jvm, address), address);
	return blob && insert(jvm, blob) ? blob : NULL;
}

struct jvm_blob *jvm_blob_at(struct jvm *jvm, uint64_t address, bool rereads)
{
	return find_blob(jvm, address, 0, rereads);
}

struct jvm_blob *jvm_blob_noted(struct jvm *jvm, uint64_t address, const struct hotspot_note *note)
{
	for (int rereads = 0; rereads < 2; rereads++) {
		/* A block that was merged into a free one keeps its header, which says so. */
		struct jvm_blob *blob = find_blob(jvm, address, note->block, rereads);
		if (blob && blob->start == note->block + jvm->layout.at[SIZE_OF_BLOCK_HEADER] &&
		    (!jvm_blob_is_method(blob) || blob->compile_id == note->compile_id))
			return blob;
	}
	return NULL;
}

/* They are generated one after the other, ahead of the code for the bytecodes. */
static void find_method_entries(struct jvm *jvm)
{
	enum {
		MAX_CODELETS = 128
	};
	uint64_t queue = jvm_fetch(jvm, 0, STATIC_INTERPRETER);
	uint64_t at = jvm_fetch(jvm, queue, QUEUE_BUFFER);
	uint64_t end = at + jvm_fetch(jvm, queue, QUEUE_END);
	jvm->entries_start = jvm->entries_end = end | 1;
	struct jvm_object codelet;
	for (int i = 0, found = 0; i < MAX_CODELETS && at < end &&
				   jvm_read(jvm, at, CODELET_SIZE, CODELET_DESCRIPTION, &codelet);
	     i++) {
		char text[2 * MAX_BLOB_NAME_SIZE];
		target_read_text(jvm->attachment.memory,
				 jvm_get(jvm, &codelet, CODELET_DESCRIPTION), text, sizeof(text));
		uint64_t start = EXCHANGE(at, at + jvm_get(jvm, &codelet, CODELET_SIZE));
		if (text_starts_with(text, "method entry point")) {
			jvm->entries_start = found++ ? jvm->entries_start : start;
			jvm->entries_end = at;
		} else if (found) {
			return;
		}
	}
}

bool jvm_is_method_entry(struct jvm *jvm, uint64_t address)
{
	if (!jvm->entries_end)
		find_method_entries(jvm);
	return address >= jvm->entries_start && address < jvm->entries_end;
}
