#include "symbolizer/objects.h"

#include "base/reader.h"
#include "symbolizer/state.h"

void data_objects_drop(struct data_objects *objects)
{
	vec_each(chunk, &objects->chunks)
		free(*chunk);
	vec_free(&objects->chunks);
	vec_free(&objects->list);
	objects->bytes = 0;
}

static void read_name(struct reader *records, uint32_t at, const char **raw, const char **plain)
{
	*raw = *plain = "";
	if (at == NO_RECORD)
		return;
	reader_seek(records, at);
	*raw = reader_string(records);
	*plain = reader_string(records);
	if (!**plain)
		*plain = *raw;
}

int data_objects_add_chunk(struct data_objects *objects, const void *chunk, size_t size)
{
	char *copy = objects->bytes + size > MAX_OBJECT_BYTES ? NULL : malloc(size + 1);
	if (!copy || vec_push(&objects->chunks, copy) < 0) {
		free(copy);
		return -ENOMEM;
	}
	struct reader records = reader_of(memcpy(copy, chunk, size), size);
	struct chunk_header header = { 0 };
	reader_copy(&records, &header, sizeof(header));
	struct reader entries =
		reader_slice(&records, (uint64_t)header.entry_count * sizeof(struct chunk_entry));
	records = reader_slice(&records, reader_left(&records));
	objects->bytes +=
		size + entries.size / sizeof(struct chunk_entry) * sizeof(struct data_object);

	for (struct chunk_entry entry; reader_copy(&entries, &entry, sizeof(entry));) {
		struct chunk_object sent = { 0 };
		reader_seek(&records, entry.record);
		reader_copy(&records, &sent, sizeof(sent));
		struct data_object object = { entry.address, sent.size, sent.hash,
					      .line = sent.line, .is_writable = sent.is_writable };
		read_name(&records, sent.name, &object.system_name, &object.name);
		read_name(&records, sent.file, &object.file, &(const char *){ NULL });
		if (records.failed || object.address + object.size <= object.address)
			return -EBADMSG;
		if (vec_push(&objects->list, object) < 0)
			return -ENOMEM;
	}
	return records.failed ? -EBADMSG : 0;
}

/* Of objects that start together, the last is the smallest, and has the plainest name. */
static int compare_objects(const void *left, const void *right)
{
	const struct data_object *a = left, *b = right;
	return COMPARE(a->address, b->address)
		       ?: COMPARE(b->size, a->size)
		       ?: COMPARE(strspn(b->system_name, "_"), strspn(a->system_name, "_"))
		       ?: strcmp(a->system_name, b->system_name);
}

/* An object comes twice if its addresses took two jobs, or a job two attempts. */
static void sort_objects(struct data_objects *objects)
{
	vec_sort(&objects->list, compare_objects);
	size_t kept = 0;
	vec_each(object, &objects->list)
		if (!kept || compare_objects(object, &objects->list.items[kept - 1]))
			objects->list.items[kept++] = *object;
	objects->list.count = kept;
}

void symbolizer_find_objects(struct symbolizer *symbolizer, struct symbol_query *query,
			     struct data_objects *out)
{
	struct cache_dir no_cache = { .fd = -1 };
	struct known_file file = { .answers = { .cache = &no_cache, .most_bytes = MIB },
				   .is_of_one_root = true,
				   .scratch_fd = -1,
				   .objects = out,
				   .subject =
					   query->address_count ? SUBJECT_DATA : SUBJECT_ALL_DATA };
	struct symbol_query asked = *query;
	if (!asked.address_count) { /* a job needs one */
		asked.addresses = &(const uint64_t){ 0 };
		asked.address_count = 1;
	}
	AUTO(worker_process) struct worker_process worker = { 0 };
	query->is_unreadable =
		identity_read(&file.answers.identity, query->fd, query->build_id) < 0;
	if (!query->is_unreadable) {
		dispatch(symbolizer, &worker, STAGE_LINES, &file, &asked, SYMBOLIZER_NO_DEADLINE);
		query->is_unreadable = file.attempts[STAGE_LINES].failures;
	}
	answers_drop(&file.answers);
	fd_drop(&file.scratch_fd);
	sort_objects(out);
}
