#include "symbolizer/worker/demangle.h"
#include "symbolizer/worker/job.h"

static void append(struct job *job, const void *data, size_t size)
{
	if (vec_reserve(&job->records, size) < 0) {
		job->out_of_memory = true;
		return;
	}
	memcpy(job->records.items + job->records.count, data, size);
	job->records.count += size;
}

uint32_t job_add_name(struct job *job, const char *name, enum demangle_style style)
{
	if (!name[0] || job->out_of_memory)
		return NO_RECORD;
	size_t size = strlen(name) + 1;
	uint64_t key = hash_bytes(name, size), known = map_get(&job->strings, key);
	if (known && !strcmp((char *)job->records.items + known - 1, name))
		return known - 1;

	uint32_t record = job->records.count;
	char plain[MAX_NAME_SIZE];
	demangle(name, style, plain);
	if (!strcmp(plain, name))
		plain[0] = '\0';
	append(job, name, size);
	append(job, plain, strlen(plain) + 1);
	job->out_of_memory |= map_put(&job->strings, key, record + 1) < 0;
	return record;
}

uint32_t job_add_path(struct job *job, const char *path)
{
	return job_add_name(job, path, DEMANGLE_NONE);
}

void job_add_entry(struct job *job, struct chunk_entry entry)
{
	job->out_of_memory |= vec_push(&job->entries, entry) < 0;
}

void job_add_frames(struct job *job, uint64_t address, const struct chunk_frame *frames,
		    size_t count)
{
	job_add_entry(job, (struct chunk_entry){ address, count,
						 count ? job->records.count : NO_RECORD });
	for (size_t i = 0; i < count; i++) {
		struct chunk_frame frame = frames[i];
		frame.name = frame.name == NO_RECORD ? 0 : job->records.count - frame.name;
		frame.file = frame.file == NO_RECORD ? 0 : job->records.count - frame.file;
		append(job, &frame, sizeof(frame));
	}
}

void job_add_object(struct job *job, uint64_t address, const struct chunk_object *object)
{
	job_add_entry(job, (struct chunk_entry){ address, 1, job->records.count });
	append(job, object, sizeof(*object));
}

int job_send_chunk(struct job *job)
{
	if (!job->entries.count)
		return job->out_of_memory ? -ENOMEM : 0;
	struct chunk_header header = { job->request.stage, job->entries.count, job->file_flags };
	size_t entry_bytes = job->entries.count * sizeof(*job->entries.items);
	size_t front = sizeof(header) + entry_bytes;
	if (job->out_of_memory || vec_reserve(&job->records, front) < 0)
		return -ENOMEM;
	/* Answers are kept for good, so none may come from a failed read. */
	if (job->host.pager.error)
		return job->host.pager.error;
	uint8_t *chunk = job->records.items;
	memmove(chunk + front, chunk, job->records.count);
	memcpy(mempcpy(chunk, &header, sizeof(header)), job->entries.items, entry_bytes);
	int rc = job->send_chunk(job, chunk, front + job->records.count);
	job->entries.count = job->records.count = 0;
	map_drop(&job->strings);
	return rc;
}
