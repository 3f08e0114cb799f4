#include "userspace/runtimes/v8/functions.h"

#include "base/reader.h"

size_t v8_index_bytes(const struct v8_index *index)
{
	return index->script_bytes + index->other_bytes + map_bytes(&index->scripts) +
	       map_bytes(&index->functions) + map_bytes(&index->without_code) +
	       vec_bytes(&index->codes);
}

void v8_index_trim(struct v8_index *index)
{
	vec_each(code, &index->codes)
		v8_code_free(*code);
	map_each(slot, &index->functions) {
		vec_free(&((struct v8_function *)slot->pointer)->rows);
		free(slot->pointer);
	}
	vec_free(&index->codes);
	map_drop(&index->functions);
	map_drop(&index->without_code);
	index->other_bytes = 0;
}

void v8_index_empty(struct v8_index *index)
{
	v8_index_trim(index);
	map_each(slot, &index->scripts)
		v8_script_free(slot->pointer);
	map_drop(&index->scripts);
	index->script_bytes = 0;
}

/* @return false if the script cannot be had. A builtin has none, which is no failure. */
static bool find_script(struct v8_index *index, struct v8_object object,
			const struct v8_script **out)
{
	const struct v8_layout *layout = index->heap.layout;
	if (object.type == layout->type.debug_info)
		object = v8_object_at(&index->heap, v8_field(&object, V8_DEBUG_INFO_SCRIPT));
	*out = NULL;
	if (object.type != layout->type.script)
		return object.type >= 0;
	uint64_t key = hash_word(hash_word(0, object.address), v8_field(&object, V8_SCRIPT_ID));
	if ((*out = map_get_pointer(&index->scripts, key)))
		return true;
	struct v8_script *script = v8_script_read(&index->heap, &object);
	if (!script)
		return false;
	if (map_put_pointer(&index->scripts, key, script) < 0) {
		v8_script_free(script);
		return false;
	}
	index->script_bytes += v8_script_bytes(script);
	*out = script;
	return true;
}

/*
 * After its variables, a function's ScopeInfo has a name, a slot number and the name that the
 * parser inferred. Where it starts comes next, or from version 13 before the variables.
 */
static bool read_scope(struct v8_heap *heap, const struct v8_object *scope, struct v8_name *name,
		       int32_t *start)
{
	enum {
		VARIABLE_COUNT = 24,
		AFTER_COUNT = 32,
		LEAST_NAMES_IN_TABLE = 75
	};
	int32_t count = v8_integer(v8_field(scope, VARIABLE_COUNT));
	uint64_t variables = (count < LEAST_NAMES_IN_TABLE ? count : 1) + (uint64_t)count;
	struct {
		uint64_t name, slot, inferred_name, start;
	} tail;
	if (count < 0 ||
	    !target_read(heap->memory,
			 scope->address - 1 + heap->layout->scope_variables + 8 * variables, &tail,
			 sizeof(tail)))
		return false;
	*start = v8_integer(heap->layout->scope_variables > AFTER_COUNT
				    ? v8_field(scope, AFTER_COUNT)
				    : tail.start);
	return v8_read_name(heap, tail.name, name) &&
	       (*name->text || v8_read_name(heap, tail.inferred_name, name));
}

static struct v8_function *read_function(struct v8_index *index, const struct v8_object *shared,
					 const struct v8_script *script, bool is_top_level)
{
	struct v8_heap *heap = &index->heap;
	struct v8_object scope = v8_object_at(heap, v8_field(shared, heap->layout->shared_name));
	struct v8_name name;
	*name.text = '\0';
	int32_t start = is_top_level ? 0 : -1;
	bool is_read = scope.type == heap->layout->type.scope
			       ? is_top_level || read_scope(heap, &scope, &name, &start)
			       : v8_read_name(heap, scope.address, &name);
	/* Reads fail from the moment that the process ends. */
	if (!is_read || heap->memory->is_gone)
		return NULL;
	const char *text = *name.text ? name.text : "(anonymous)";
	struct v8_function *function = calloc(1, sizeof(*function) + strlen(text) + 1);
	if (!function)
		return NULL;
	function->shared = shared->address;
	function->script = script;
	function->start_line = v8_script_line(script, start);
	memcpy(function->name, text, strlen(text) + 1);
	return function;
}

static uint64_t function_key(uint64_t shared, uint32_t stamp)
{
	return hash_word(hash_word(0, shared), stamp);
}

struct v8_function *v8_function_at(struct v8_index *index, uint64_t shared)
{
	const struct v8_layout *layout = index->heap.layout;
	struct v8_object object = v8_object_at(&index->heap, shared);
	if (object.type != layout->type.shared)
		return NULL;
	struct v8_shared_tail tail;
	memcpy(&tail, (char *)object.words + layout->briefing.shared_script + 1, sizeof(tail));
	struct v8_object script_object = v8_object_at(&index->heap, tail.script);
	uint32_t stamp = v8_stamp(&tail, v8_field(&script_object, V8_SCRIPT_ID));
	uint64_t key = function_key(shared, stamp);
	struct v8_function *function = map_get_pointer(&index->functions, key);
	const struct v8_script *script;
	if (function || !find_script(index, script_object, &script))
		return function;
	function = read_function(index, &object, script, script && !tail.number_in_script);
	if (!function || map_put_pointer(&index->functions, key, function) < 0) {
		free(function);
		return NULL;
	}
	function->stamp = stamp;
	index->other_bytes += sizeof(*function) + strlen(function->name);
	return function;
}

struct v8_function *v8_function_find(struct v8_index *index, uint64_t shared, uint32_t stamp)
{
	struct v8_function *function =
		map_get_pointer(&index->functions, function_key(shared, stamp))
			?: v8_function_at(index, shared);
	return function && function->stamp == stamp ? function : NULL;
}

uint64_t v8_bytecode_of(struct v8_heap *heap, uint64_t data)
{
	const struct v8_layout *layout = heap->layout;
	struct v8_object object = v8_object_at(heap, data);
	if (object.type == layout->type.code)
		object = v8_object_at(heap, v8_field(&object, layout->code_data));
	if (object.type == layout->type.interpreter_data)
		object = v8_object_at(heap, v8_field(&object, V8_INTERPRETER_DATA_BYTECODE));
	return object.type == layout->type.bytecode ? object.address : 0;
}

bool v8_function_has_bytecode(struct v8_index *index, struct v8_function *function, uint32_t low)
{
	struct v8_heap *heap = &index->heap;
	if (!low || !function->script)
		return false;
	if ((uint32_t)function->bytecode == low && function->rows.count)
		return true;
	if (EXCHANGE(function->bytecode_read_ns, index->now_ns) != index->now_ns &&
	    v8_function_at(index, function->shared) == function) {
		struct v8_object bytecode = v8_object_at(
			heap,
			v8_bytecode_of(heap, target_word(heap->memory,
							 function->shared - 1 + V8_SHARED_DATA)));
		index->other_bytes -= vec_bytes(&function->rows);
		function->rows.count = 0;
		function->bytecode = bytecode.address;
		function->bytecode_length = v8_integer(v8_field(&bytecode, V8_ARRAY_LENGTH));
		v8_read_positions(heap, v8_field(&bytecode, heap->layout->bytecode_positions),
				  &function->rows);
		vec_each(row, &function->rows)
			*row = (struct v8_row){ row->offset,
						v8_script_line(function->script, row->line), -1 };
		v8_rows_shrink(&function->rows);
		index->other_bytes += vec_bytes(&function->rows);
	}
	return (uint32_t)function->bytecode == low;
}

/* A bit for code that is not JavaScript, then a position and an inlining, each plus one. */
struct v8_row v8_row_of(uint32_t offset, uint64_t position)
{
	return (struct v8_row){ offset,
				position & 1 ? -1 : (int32_t)(position >> 1 & 0x3fffffff) - 1,
				(int32_t)(position >> 31 & 0xffff) - 1 };
}

void v8_read_positions(struct v8_heap *heap, uint64_t table, v8_row_list *rows)
{
	AUTO(vec) byte_list bytes = { 0 };
	v8_read_array(heap, table, V8_ARRAY_ITEMS, 1, &bytes);
	struct reader r = reader_of(bytes.items, bytes.count);
	/* Offsets start at -1, which stands for the function's entry. */
	uint64_t offset = -1, position = 0;
	while (reader_left(&r)) {
		offset += reader_uleb(&r) >> heap->layout->position_flag_bits;
		uint64_t step = reader_uleb(&r);
		position += step >> 1 ^ -(step & 1);
		if (r.failed || vec_push(rows, v8_row_of(offset + 1 ? offset : 0, position)) < 0) {
			rows->count = 0;
			return;
		}
	}
}

void v8_rows_shrink(v8_row_list *rows)
{
	size_t kept = 0;
	vec_each(row, rows) {
		const struct v8_row *last = &rows->items[kept ? kept - 1 : 0];
		if (!kept || last->line != row->line || last->inlining != row->inlining)
			rows->items[kept++] = *row;
	}
	rows->count = kept;
	struct v8_row *smaller = kept ? realloc(rows->items, kept * sizeof(*smaller)) : NULL;
	if (smaller)
		*rows = (v8_row_list){ smaller, kept, kept };
}

struct v8_row v8_rows_find(const v8_row_list *rows, uint32_t offset, int32_t start_line)
{
	size_t count = vec_count_while(rows, row, row->offset <= offset);
	return count ? rows->items[count - 1]
		     : (struct v8_row){ 0, rows->count ? start_line : 0, -1 };
}
