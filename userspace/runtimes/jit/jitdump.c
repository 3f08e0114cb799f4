/** @file The format of tools/perf/Documentation/jitdump-specification.txt in Linux. */
#include <stdio.h>

#include "base/reader.h"
#include "base/text.h"
#include "userspace/runtimes/jit/formats.h"

enum record_id {
	CODE_LOAD,
	CODE_MOVE,
	CODE_DEBUG_INFO,
	CODE_UNWINDING_INFO = 4,
};

struct record_head {
	uint32_t id, size;
	uint64_t time_ns;
};

struct code_load {
	struct record_head head;
	uint32_t pid, tid;
	uint64_t vma, address, size, index; /* the name and the code follow */
};

struct code_move {
	struct record_head head;
	uint32_t pid, tid;
	uint64_t vma, old_address, address, size, index;
};

struct debug_info {
	struct record_head head;
	uint64_t address, count;
};

union record {
	struct record_head head;
	struct code_load load;
	struct code_move move;
	struct debug_info lines;
};

uint64_t jitdump_begin(struct jit_file *file, uint32_t pid)
{
	enum {
		MAGIC = 0x4a695444,
		/* V8 allows for the header of the ELF files that `perf inject` makes. */
		V8_PADDING = 0xdeadbeef,
		V8_LINE_BIAS = 0x40,
	};
	struct {
		uint32_t magic, version, size, machine, padding, pid;
		uint64_t time, flags;
	} header;
	if (jit_read(file, &header, sizeof(header), 0) != sizeof(header) || header.magic != MAGIC ||
	    header.size < sizeof(header) || header.pid != pid)
		return 0;
	file->line_bias = header.padding == V8_PADDING ? V8_LINE_BIAS : 0;
	return header.size;
}

static bool entry_of(const union record *record, struct jit_entry *out)
{
	uint64_t size;
	if (record->head.id == CODE_LOAD && record->head.size > sizeof(record->load)) {
		out->start = record->load.address;
		size = record->load.size;
	} else if (record->head.id == CODE_MOVE && record->head.size >= sizeof(record->move)) {
		out->start = record->move.address;
		out->moved_from = record->move.old_address;
		size = record->move.size;
	} else {
		return false;
	}
	out->time_ns = record->head.time_ns;
	out->end = out->start + size;
	return out->end > out->start;
}

uint64_t jitdump_scan(struct jit_file *file, uint64_t from, uint64_t to, uint64_t size,
		      int64_t least_credit, const struct jit_visitor *visitor)
{
	uint8_t bytes[16 << 10];
	uint64_t read_from = 0, read_end = 0;
	/* A line table, and maybe unwinding data, come before the code that they belong to. */
	uint64_t first = from;
	for (union record record; from < to && (first < from || file->credit > least_credit);) {
		if (MIN(from + sizeof(record), size) > read_end) {
			read_from = from;
			read_end =
				from + jit_read(file, bytes,
						MIN(MIN(to - from, sizeof(bytes) - sizeof(record)) +
							    sizeof(record),
						    size - from),
						from);
		}
		memset(&record, 0, sizeof(record));
		memcpy(&record, bytes + (from - read_from), MIN(sizeof(record), read_end - from));
		if (record.head.size < sizeof(record.head) || record.head.size > size - from)
			break;
		struct jit_entry entry = { .offset = from, .first = first };
		if (entry_of(&record, &entry))
			visitor->visit(&entry, visitor->context);
		bool goes_on =
			record.head.id == CODE_UNWINDING_INFO && first < from && from - first < MIB;
		if (record.head.id == CODE_DEBUG_INFO && file->credit > least_credit - (int64_t)MIB)
			first = from;
		else if (!goes_on)
			first = from + record.head.size;
		from += record.head.size;
	}
	return first;
}

static void find_line(struct jit_file *file, const struct jit_entry *entry, uint64_t address,
		      struct jit_source *out)
{
	size_t size = MIN(entry->offset - entry->first, MIB);
	AUTO(heap) uint8_t *bytes = size ? malloc(size) : NULL;
	struct reader r = reader_of(bytes, bytes ? jit_read(file, bytes, size, entry->first) : 0);
	struct debug_info table;
	if (!reader_copy(&r, &table, sizeof(table)) || table.head.id != CODE_DEBUG_INFO ||
	    table.address != entry->start)
		return;
	r.size = CLAMP(table.head.size, r.pos, r.size);
	const char *path = "", *found = NULL;
	int32_t found_line = 0;
	for (uint64_t i = 0; i < table.count; i++) {
		uint64_t start = reader_le64(&r) - file->line_bias;
		int32_t line = (int32_t)reader_le32(&r);
		reader_le32(&r); /* a column or discriminator */
		const char *name = reader_string(&r);
		if (r.failed)
			return;
		if (start > address)
			break;
		if (strcmp(name, "\xff") != 0) /* which repeats the last */
			path = name;
		found = path;
		found_line = line;
	}
	if (found) {
		/* Some versions of V8 write freed memory in place of the path. */
		if (text_plain_length(found, strlen(found)) == strlen(found))
			snprintf(out->file, sizeof(out->file), "%s", found);
		out->line = MAX(found_line, 0);
	}
}

bool jitdump_describe(struct jit_file *file, const struct jit_entry *entry, uint64_t address,
		      struct jit_source *out)
{
	struct {
		struct code_load load;
		char name[sizeof(out->function)];
	} record;
	size_t size = jit_read(file, &record, sizeof(record), entry->offset);
	if (size <= sizeof(record.load) || record.load.head.id != CODE_LOAD ||
	    record.load.head.size <= sizeof(record.load) || record.load.address != entry->start)
		return false;
	size = MIN(size, record.load.head.size) - sizeof(record.load);
	snprintf(out->function, sizeof(out->function), "%.*s", (int)size, record.name);
	*out->file = '\0';
	out->line = 0;
	find_line(file, entry, address, out);
	return *out->function;
}
