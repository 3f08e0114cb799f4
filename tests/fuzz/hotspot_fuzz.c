/** @file The input is damage to a tiny JVM, whose memory is also the stack that is walked. */
#include <sys/mman.h>

#include "userspace/runtimes/hotspot/jvm.h"
#include "userspace/unwind/stack_copy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* No two members share an offset, so one object can be the heap, the method, its class and all. */
enum {
	OBJECT_SIZE = 8 * (JVM_FIELD_COUNT - ARRAY_LENGTH),
	SELF = 0x40, /* holds the object's address */
	ZERO = 0x48,
	SCOPES = 0x50,
	NAMES = 0x60,
	NAME_SIZE = 16,
	OBJECT = 0x100,
	POOL_SLOT = OBJECT + OBJECT_SIZE + 8,
	BYTECODES = POOL_SLOT + 8,
	CODE = 0x300,
	RETURN = CODE + 0x20,
	CALL_STUB_RETURN = CODE + 0x40,
	STACK = 0x380,
	IMAGE_SIZE = 0x400,
};

static const char names[][NAME_SIZE] = { "nmethod", "Interpreter", "native nmethod", "a stub",
					 "vtable chunks" };

static const uint64_t values[JVM_FIELD_COUNT] = {
	[STATIC_HEAPS] = OBJECT,
	[STATIC_CALL_STUB_RETURN] = CALL_STUB_RETURN,
	[STATIC_INTERPRETER] = OBJECT,
	[STATIC_MAJOR_VERSION] = 17,
	[STATIC_COUNTERS] = CODE,
	[SIZE_OF_CONST_METHOD] = BYTECODES - OBJECT,
	[SIZE_OF_POOL] = OBJECT_SIZE,
	[SIZE_OF_PC_DESC] = OBJECT_SIZE,
	[ARRAY_LENGTH] = 1,
	[ARRAY_ITEMS] = SELF,
	[HEAP_SEGMENT_SHIFT] = 10,
	[SPACE_START] = OBJECT,
	[SPACE_END] = STACK,
	[BLOCK_IS_USED] = true,
	[BLOB_SIZE] = STACK - OBJECT,
	[BLOB_CODE] = CODE,
	[BLOB_FRAME_WORDS] = 2,
	[NMETHOD_METHOD] = OBJECT,
	[NMETHOD_METADATA] = SELF,
	[NMETHOD_DEPENDENCIES] = OBJECT + OBJECT_SIZE,
	[NMETHOD_PC_DESCS] = OBJECT,
	[NMETHOD_SCOPES] = SCOPES,
	[PC_DESC_OFFSET] = RETURN - CODE,
	[PC_DESC_SCOPE] = 1,
	[METHOD_CONST_METHOD] = OBJECT,
	[CONST_METHOD_POOL] = OBJECT,
	[CONST_METHOD_WORDS] = (CODE - OBJECT) / 8,
	[CONST_METHOD_FLAGS] = 1,
	[CONST_METHOD_CODE_SIZE] = 8,
	[CONST_METHOD_NAME_INDEX] = 1,
	[POOL_HOLDER] = OBJECT,
	[POOL_SOURCE_INDEX] = 1,
	[CLASS_NAME] = OBJECT,
	[SYMBOL_LENGTH] = 1,
	[SYMBOL_BODY] = 'm',
};

static void build_jvm(uint64_t *words, struct jvm_layout *layout, size_t kind)
{
	for (enum jvm_field field = 0; field < JVM_FIELD_COUNT; field++) {
		layout->width[field] = 8;
		if (field <= STATIC_COUNTERS)
			words[(layout->at[field] = 8 + 8ULL * field) / 8] = values[field];
		else if (field < ARRAY_LENGTH)
			layout->at[field] = values[field];
		else
			words[(OBJECT + (layout->at[field] = 8ULL * (field - ARRAY_LENGTH))) / 8] =
				values[field];
	}
	layout->width[NMETHOD_IMMUTABLE_DATA] = layout->width[BLOB_MUTABLE_DATA] = 0;
	layout->at[HEAP_MEMORY] = 0;
	words[(OBJECT + layout->at[BLOB_NAME]) / 8] = NAMES + kind * NAME_SIZE;
	layout->at[HEAP_SEGMENT_MAP] = layout->at[QUEUE_BUFFER] - layout->at[SPACE_START];
	words[(OBJECT + layout->at[QUEUE_BUFFER]) / 8] = ZERO;
	words[SELF / 8] = words[POOL_SLOT / 8] = OBJECT;
	words[SCOPES / 8] = 0x01010000;	   /* no caller, the first method, bytecode 0 */
	words[BYTECODES / 8 + 1] = 0x0907; /* lines 7 and 8 */
	memcpy(&words[NAMES / 8], names, sizeof(names));
	words[STACK / 8 + 1] = RETURN;
	words[STACK / 8 + 3] = CALL_STUB_RETURN;
	words[IMAGE_SIZE / 8 - 2 - 3] = OBJECT; /* an interpreted frame */
	words[IMAGE_SIZE / 8 - 2 - 8] = words[IMAGE_SIZE / 8 - 2 - 9] = BYTECODES;
}

/* @return the number of frames. */
static size_t walk(struct jvm *jvm, struct runtime_sample *sample, const uint64_t *words)
{
	static struct user_stack stack;
	struct stack_memory memory = { { { 0, IMAGE_SIZE, (const uint8_t *)words } }, 1 };
	struct unwind_state state = { 0 };
	memcpy(state.regs, &words[CODE / 8], MIN(sizeof(state.regs), IMAGE_SIZE - CODE));
	state.regs[REG_PC] = CODE + 8 + state.regs[0] % 64;
	state.regs[REG_SP] = STACK;
	state.regs[REG_FP] ^= IMAGE_SIZE - 16;
	unwind_begin(&state);
	struct mapping mapping = { 0 };
	struct foreign_step step = { &mapping, &state, &memory, &stack, UINT64_MAX };
	stack.count = 0;
	sample->processes->files.now_ns++;
	hotspot_runtime.prepare(&jvm->attachment, sample);
	for (int i = 0; i < 16 && hotspot_runtime.step(&jvm->attachment, sample, &step) == END_NONE;
	     i++)
		;
	return stack.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct processes processes;
	uint64_t words[IMAGE_SIZE / 8] = { 0 };
	struct reader damage = reader_of(data, size);
	struct target_memory memory = { .fd = -1 };
	struct briefings briefings = { 0 };
	struct jvm jvm = { { .memory = &memory, .briefings = &briefings }, .has_layout = true };
	size_t kind = reader_u8(&damage) % ARRAY_LEN(names);
	build_jvm(words, &jvm.layout, kind);
	struct process process = { 0 };
	struct frame_sink sink = { wick_profile_new(&(struct wick_type_name){ "samples", "count" },
						    1, NULL, 0) };
	struct runtime_sample sample = { &(struct sample_record){
						 .time_ns = processes.files.now_ns + 1 },
					 .processes = &processes, &process, &sink };

	AUTO(fd) int fd = memfd_create("jvm", MFD_CLOEXEC);
	/* The second walk meets what the first has cached, and one read past the end is an exit. */
	for (int pass = 0; pass < 3 && pwrite(fd, words, IMAGE_SIZE, 0) == IMAGE_SIZE; pass++) {
		target_close(&memory);
		memory = (struct target_memory){ .fd = dup(fd) };
		size_t frames = walk(&jvm, &sample, words);
		if (!pass && !kind && (frames != 3 || jvm.methods.count != 1))
			abort();
		for (size_t left = reader_left(&damage) / (pass ? 3 : 6); left; left--) {
			size_t at = reader_le16(&damage) % IMAGE_SIZE;
			((uint8_t *)words)[at] ^= reader_u8(&damage);
		}
		if (pass && kind % 2)
			hotspot_runtime.empty(&jvm.attachment);
	}
	const struct jvm_table table = { 8, 32, ZERO, ZERO, SELF, SCOPES, SCOPES };
	jvm_layout_read(&memory, &(struct jvm_tables){ table, table }, 0, &jvm.layout);

	target_close(&memory);
	hotspot_runtime.empty(&jvm.attachment);
	map_drop(&sink.frames);
	wick_profile_free(sink.profile);
	return 0;
}
