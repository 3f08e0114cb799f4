#include "userspace/runtimes/go/go.h"

#include "abi/runtimes/go.h"
#include "userspace/unwind/go_file.h"

enum {
	/* The runtime comes first, after a few packages that it needs. */
	MAX_RUNTIME_FUNCTIONS = 8192,
	FIRST_VERSION_WITH_LABEL_LIST = 24,
};

struct go_binary {
	struct go_briefing briefing;
	uint64_t tls_slot;
	const char *problem;
};

struct go_attachment {
	struct attachment base;
	bool is_briefed;
};

/* The N of "go1.N", or 0. */
static unsigned long minor_version(const struct region *build_info)
{
	enum {
		VERSION_OFFSET = 33, /* after the header and the string's length */
	};
	char text[64];
	region_string(build_info, VERSION_OFFSET, text, sizeof(text));
	const char *version = strstr(text, "go1.");
	return version ? strtoul(version + strlen("go1."), NULL, 10) : 0;
}

/* The setter touches one field that lies this far into a g. @return its offset, or 0. */
static uint32_t labels_offset(struct reader setter)
{
	enum {
		LEAST = 256,
		MOST = 1024
	};
	uint32_t found = 0;
	for (; reader_left(&setter); reader_u8(&setter)) {
		uint32_t offset = go_field_offset(setter);
		if (offset < LEAST || offset > MOST || offset % 8)
			continue;
		if (found && offset != found)
			return 0;
		found = offset;
	}
	return found;
}

static void read_offsets(struct go_binary *binary, const struct elf_exports *exports,
			 const struct go_table *table)
{
	struct go_tls tls = { GO_USUAL_TLS_OFFSET };
	struct go_function function;
	for (uint32_t i = 0; i < MIN(table->function_count, MAX_RUNTIME_FUNCTIONS) &&
			     go_table_function(table, i, &function);
	     i++) {
		char name[48];
		uint8_t bytes[GO_MAX_CODE];
		region_string(&table->names, function.name, name, sizeof(name));
		bool is_setter = !strcmp(name, "runtime/pprof.runtime_setProfLabel");
		if (!is_setter && !(function.flags & GO_IS_ASSEMBLY && !strcmp(name, go_tls_user)))
			continue;
		struct reader code =
			reader_of(bytes, go_file_code(exports->fd, exports->elf, &function, bytes));
		if (!is_setter) { /* assembly follows the rest of its package */
			go_read_tls(code, function.start, &tls);
			break;
		}
		if (!(binary->briefing.labels_offset = labels_offset(code)))
			binary->problem = "go: unknown layout of goroutine labels";
	}
	binary->briefing.tls_offset = tls.offset;
	binary->tls_slot = tls.slot;
}

static void *go_recognise(const struct elf_exports *exports, struct briefings *briefings)
{
	AUTO(pager) struct pager pager = { 0 };
	struct go_sections sections = go_file_sections(exports->fd, exports->elf, &pager);
	const struct region *build_info = &sections.bytes[GO_SECTION_BUILD_INFO];
	struct go_binary *binary = build_info->size || sections.bytes[GO_SECTION_TABLE].size
					   ? calloc(1, sizeof(*binary))
					   : NULL;
	if (!binary)
		return NULL;
	struct go_table table;
	if (go_table_read(&table, &sections) < 0) {
		binary->problem = "go: unknown function table, so only frame pointers are followed";
		return binary;
	}
	read_offsets(binary, exports, &table);
	unsigned long version = minor_version(build_info);
	binary->briefing.labels_are_map = version < FIRST_VERSION_WITH_LABEL_LIST;
	if (!version && EXCHANGE(binary->briefing.labels_offset, 0))
		binary->problem = "go: unknown version, so goroutine labels are left out";
	return binary;
}

static void go_prepare(struct attachment *attachment, struct runtime_sample *sample)
{
	struct go_attachment *go = CONTAINER_OF(attachment, struct go_attachment, base);
	if (go->is_briefed)
		return;
	const struct go_binary *binary = attachment->known;
	struct go_briefing briefing = binary->briefing;
	attachment->problem = binary->problem;
	if (binary->tls_slot)
		briefing.tls_offset = (int64_t)target_word(attachment->memory,
							   attachment->bias + binary->tls_slot);
	go->is_briefed = briefing.tls_offset && runtime_brief(attachment, RUNTIME_GO, &briefing);
	if (!go->is_briefed && briefing.tls_offset && !sample->program_key)
		attachment->problem = TOO_MANY_BRIEFINGS;
	/* Its later processes may be gone before they are drained. */
	const struct mapping *program = process_program(sample->process);
	if (go->is_briefed && sample->program_key && program && program->binary &&
	    program->binary->id == attachment->binary_id)
		briefings_put_program(attachment->briefings, sample->program_key, RUNTIME_GO,
				      &briefing, sizeof(briefing));
}

static wick_id go_label(struct attachment *attachment, struct runtime_sample *sample,
			wick_id labels)
{
	notes_each(note, &sample->notes) {
		const struct go_label_note *label = (const void *)note;
		if (note->kind == NOTE_GO_LABEL)
			labels = runtime_label_add(sample->sink, labels, label->text,
						   label->key_size, label->text + label->key_size,
						   label->value_size);
	}
	return labels;
}

const struct runtime_ops go_runtime = {
	.size = sizeof(struct go_attachment),
	.recognise = go_recognise,
	.prepare = go_prepare,
	.label = go_label,
};
