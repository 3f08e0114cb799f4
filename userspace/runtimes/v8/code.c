#include "base/clock.h"
#include "base/reader.h"
#include "userspace/runtimes/v8/functions.h"

#define NO_CODE_LASTS_NS (10 * NS_PER_SECOND)

enum {
	INSTRUCTION_ALIGNMENT = 32,
	MAX_CODE_SIZE = 512 << 10,
	/* Smaller than a page of the heap, so WebAssembly or builtins never share one with code. */
	BLOCK_SIZE = 16 << 10,
};

static size_t code_bytes(const struct v8_code *code)
{
	return sizeof(*code) + vec_bytes(&code->rows) + vec_bytes(&code->inlinings);
}

void v8_code_free(struct v8_code *code)
{
	vec_free(&code->rows);
	vec_free(&code->inlinings);
	free(code);
}

static uint64_t item_of(const byte_list *array, int32_t index)
{
	uint64_t item = 0;
	if ((size_t)index < array->count / sizeof(item))
		memcpy(&item, array->items + index * sizeof(item), sizeof(item));
	return item;
}

/* Turn the row's position into a line of the function that it is in. */
static void place_row(const struct v8_code *code, struct v8_row *row)
{
	const struct v8_function *function = code->function;
	if (row->inlining >= (int32_t)code->inlinings.count)
		*row = (struct v8_row){ row->offset, -1, -1 };
	else if (row->inlining >= 0)
		function = code->inlinings.items[row->inlining].function;
	row->line = v8_script_line(function ? function->script : NULL, row->line);
}

static void read_inlinings(struct v8_index *index, struct v8_code *code, const byte_list *deopt)
{
	enum {
		WEAK = 2,
		MAX_INLININGS = 4096
	};
	struct v8_heap *heap = &index->heap;
	AUTO(vec) byte_list calls = { 0 };
	v8_read_array(heap, item_of(deopt, heap->layout->deopt_inlinings), V8_ARRAY_ITEMS, 1,
		      &calls);
	uint64_t literals = item_of(deopt, heap->layout->deopt_literals) - 1 + V8_ARRAY_ITEMS;
	struct {
		uint64_t position;
		int32_t literal; /* -1 where a function is inlined into itself */
	} call;
	for (struct reader r = reader_of(calls.items, calls.count);
	     code->inlinings.count < MAX_INLININGS && reader_copy(&r, &call, sizeof(call));) {
		struct v8_inlining inlining = { code->function, v8_row_of(0, call.position) };
		if (call.literal >= 0)
			inlining.function = v8_function_at(
				index, target_word(heap->memory, literals + 8ULL * call.literal) &
					       ~(uint64_t)WEAK);
		/* A caller is listed before what it calls, so a chain of them ends. */
		place_row(code, &inlining.call);
		if (vec_push(&code->inlinings, inlining) < 0)
			return;
	}
}

static void read_optimised(struct v8_index *index, struct v8_code *code)
{
	struct v8_heap *heap = &index->heap;
	AUTO(vec) byte_list deopt = { 0 };
	int32_t last = heap->layout->deopt_inlinings;
	if (!v8_is_pointer(code->data) ||
	    v8_integer(target_word(heap->memory, code->data - 1 + V8_ARRAY_LENGTH)) <= last ||
	    vec_reserve(&deopt, 8 * (last + 1)) < 0 ||
	    !target_read(heap->memory, code->data - 1 + V8_ARRAY_ITEMS, deopt.items,
			 deopt.count = 8UL * (last + 1)))
		return;
	/* From version 12 there may be a wrapper around it. */
	uint64_t shared = item_of(&deopt, heap->layout->deopt_shared);
	code->function = v8_function_at(index, shared)
				 ?: v8_function_at(index, target_word(heap->memory, shared + 7));
	if (!code->function)
		return;
	read_inlinings(index, code, &deopt);
	v8_read_positions(heap, code->positions, &code->rows);
	code->was_moving = !code->rows.count && v8_is_moving(heap, code->positions);
	vec_each(row, &code->rows)
		place_row(code, row);
	v8_rows_shrink(&code->rows);
}

/* Its table has the size of the prologue, and then that of each bytecode's instructions. */
static void read_baseline(struct v8_heap *heap, struct v8_code *code)
{
	enum {
		PREFIX_COUNT = 2
	};
	const struct v8_function *function = code->function;
	AUTO(vec) byte_list sizes = { 0 };
	AUTO(vec) byte_list bytecode = { 0 };
	v8_read_array(heap, code->positions, V8_ARRAY_ITEMS, 1, &sizes);
	v8_read_array(heap, function->bytecode, heap->layout->bytecode_start, 1, &bytecode);
	struct reader table = reader_of(sizes.items, sizes.count),
		      r = reader_of(bytecode.items, bytecode.count);
	for (uint32_t offset = reader_uleb(&table); reader_left(&r);
	     offset += reader_uleb(&table)) {
		struct v8_row row = v8_rows_find(&function->rows, r.pos, function->start_line);
		row.offset = offset;
		unsigned operation = reader_u8(&r), scale = 0;
		if (operation < PREFIX_COUNT)
			scale = EXCHANGE(operation, reader_u8(&r)) + 1;
		reader_take(&r, heap->layout->bytecode_sizes[scale][operation] - 1ULL);
		r.failed |= vec_push(&code->rows, row) < 0;
	}
	if (r.failed || table.failed || reader_left(&table))
		code->rows.count = 0;
	code->was_moving = !code->rows.count && v8_is_moving(heap, code->positions);
	v8_rows_shrink(&code->rows);
}

bool v8_code_is_of(struct v8_index *index, struct v8_code *code, struct v8_function *function)
{
	if (code->function)
		return code->function->stamp == function->stamp;
	if (code->kind != index->heap.layout->kind.baseline ||
	    !v8_function_has_bytecode(index, function, v8_bytecode_of(&index->heap, code->data)))
		return false;
	code->function = function;
	read_baseline(&index->heap, code);
	index->other_bytes += vec_bytes(&code->rows);
	return true;
}

/* It holds addresses that change whenever the code is replaced. */
static uint64_t fingerprint_of(const struct v8_object *stream)
{
	return hash_bytes(stream->words, 6 * sizeof(*stream->words));
}

/* The nearest object with instructions that start at or before `address`; or how far there is none.
 */
static bool find_stream(struct v8_heap *heap, uint64_t address, uint64_t *out)
{
	uint64_t words[CODE_PAGE_SIZE / 8], page = 1, header = heap->layout->stream_instructions;
	for (*out = address - address % INSTRUCTION_ALIGNMENT - header;
	     address - *out < MAX_CODE_SIZE; *out -= INSTRUCTION_ALIGNMENT) {
		uint64_t offset = *out % CODE_PAGE_SIZE;
		if (EXCHANGE(page, *out - offset) != *out - offset &&
		    !target_read(heap->memory, page, words, sizeof(words)))
			return false;
		uint64_t word = words[offset / 8];
		if (word >= CODE_PAGE_SIZE && v8_map_type(heap, word) == heap->layout->type.stream)
			return true;
	}
	return false;
}

/* @return false if the object is not sound. */
static bool read_header(struct v8_heap *heap, uint64_t address, struct v8_code *code)
{
	const struct v8_layout *layout = heap->layout;
	struct v8_object stream = v8_object_at(heap, address + 1), object = stream;
	if (layout->type.stream != layout->type.code) {
		object = v8_object_at(heap, v8_field(&stream, V8_STREAM_CODE));
		if (object.type != layout->type.code ||
		    v8_field(&object, layout->code_stream) != stream.address)
			return false;
	}
	uint64_t start = address + layout->stream_instructions;
	*code = (struct v8_code){
		start,
		start + v8_field32(&object, layout->code_size),
		fingerprint_of(&stream),
		.kind = (int32_t)(v8_field32(&object, layout->code_flags) & 15),
		.data = v8_field(&object, layout->code_data),
		.positions = v8_field(&object, layout->code_positions),
	};
	return true;
}

static void remove_codes(struct v8_index *index, size_t first, size_t end)
{
	struct v8_code **items = index->codes.items;
	for (size_t i = first; i < end; i++) {
		index->other_bytes -= code_bytes(items[i]);
		v8_code_free(items[i]);
	}
	memmove(items + first, items + end, (index->codes.count - end) * sizeof(void *));
	index->codes.count -= end - first;
}

static struct v8_code *add_code(struct v8_index *index, const struct v8_code *header)
{
	struct v8_code *code = vec_reserve(&index->codes, 1) < 0 ? NULL : malloc(sizeof(*code));
	if (!code)
		return NULL;
	*code = *header;
	code->checked_ns = index->now_ns;
	if (code->kind > index->heap.layout->kind.baseline)
		read_optimised(index, code);
	size_t at = vec_count_while(&index->codes, old, (*old)->end <= code->start);
	remove_codes(index, at, vec_count_while(&index->codes, old, (*old)->start < code->end));
	struct v8_code **slot = index->codes.items + at;
	memmove(slot + 1, slot, (index->codes.count++ - at) * sizeof(void *));
	index->other_bytes += code_bytes(code);
	return *slot = code;
}

/* What a process that has gone last had there is the best that is known. */
static bool is_current(struct v8_index *index, struct v8_code *code)
{
	if (EXCHANGE(code->checked_ns, index->now_ns) == index->now_ns)
		return true;
	struct v8_heap *heap = &index->heap;
	struct v8_object stream =
		v8_object_at(heap, code->start - heap->layout->stream_instructions + 1);
	/* Without a function, it still needs the addresses of its data, and those may have moved.
	 */
	bool is_whole =
		(code->function && !code->was_moving) || code->kind < heap->layout->kind.baseline;
	return heap->memory->is_gone || (is_whole && fingerprint_of(&stream) == code->fingerprint);
}

/* What is learned from a stray word must not hide the code that later runs beside it. */
static struct v8_code *find_code(struct v8_index *index, uint64_t address, bool is_guess)
{
	size_t at = vec_count_while(&index->codes, code, (*code)->end <= address);
	if (at < index->codes.count && index->codes.items[at]->start <= address) {
		if (is_current(index, index->codes.items[at]))
			return index->codes.items[at];
		remove_codes(index, at, at + 1);
	}
	uint64_t block = ~(address / BLOCK_SIZE * 2 + is_guess), stream;
	if ((int64_t)map_get(&index->without_code, block) > index->now_ns ||
	    (int64_t)map_get(&index->without_code, address) > index->now_ns)
		return NULL;
	struct v8_code header = { 0 };
	bool is_found = find_stream(&index->heap, address, &stream);
	if (is_found && read_header(&index->heap, stream, &header) && address < header.end)
		return add_code(index, &header);
	if (!is_found || address - stream > 2ULL * BLOCK_SIZE)
		(void)map_put(&index->without_code, block, index->now_ns + NO_CODE_LASTS_NS);
	else
		(void)map_put(&index->without_code, address, index->now_ns + 1);
	return NULL;
}

struct v8_code *v8_code_at(struct v8_index *index, uint64_t address)
{
	return find_code(index, address, false);
}

struct v8_code *v8_code_maybe_at(struct v8_index *index, uint64_t address)
{
	return find_code(index, address, true);
}

/* To be within reach of short calls, builtins may be copied to the end of each isolate's code. */
enum {
	COPY_SLACK = 80 << 10, /* the copy is padded to a page, and so is the original */
	SAMPLE_OFFSET = 64 << 10,
};

static uint64_t find_copy(struct v8_heap *heap, uint64_t end, uint64_t original)
{
	uint8_t sample[256];
	AUTO(heap) uint8_t *window = malloc(2UL * COPY_SLACK);
	uint64_t from = end - heap->layout->builtins.size + SAMPLE_OFFSET - COPY_SLACK;
	if (!window || !target_read(heap->memory, original + SAMPLE_OFFSET, sample, sizeof(sample)))
		return 0;
	/* Memory below the copy cannot be read. */
	for (size_t skip = 0; skip <= COPY_SLACK; skip += BLOCK_SIZE) {
		size_t size = target_read_some(heap->memory, from + skip, window,
					       2UL * COPY_SLACK - skip);
		const uint8_t *found = memmem(window, size, sample, sizeof(sample));
		if (size)
			return found ? from + skip + (found - window) - SAMPLE_OFFSET : 0;
	}
	return 0;
}

uint64_t v8_copied_builtin(struct v8_index *index, const struct mapping *mapping, uint64_t bias,
			   uint64_t address)
{
	const struct elf_extent *builtins = &index->heap.layout->builtins;
	if (!builtins->size || mapping->end - address > builtins->size + COPY_SLACK ||
	    mapping->end - mapping->start < builtins->size - COPY_SLACK)
		return 0;
	struct v8_copy *copy = NULL, *oldest = index->copies;
	for (struct v8_copy *at = oldest; !copy && at < index->copies + ARRAY_LEN(index->copies);
	     at++) {
		copy = at->mapping_end == mapping->end ? at : NULL;
		oldest = at->until_ns < oldest->until_ns ? at : oldest;
	}
	if (!copy || (copy->until_ns < index->now_ns && !index->heap.memory->is_gone)) {
		copy = copy ?: oldest;
		*copy = (struct v8_copy){
			mapping->end, find_copy(&index->heap, mapping->end, bias + builtins->vaddr),
			index->now_ns + NO_CODE_LASTS_NS
		};
	}
	uint64_t offset = address - copy->start;
	return copy->start && offset < builtins->size ? bias + builtins->vaddr + offset : 0;
}
