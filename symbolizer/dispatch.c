/* The symbolizer's half of a job: it hands the worker files, and stores what comes back. */

#include "base/log.h"
#include "symbolizer/search.h"
#include "symbolizer/state.h"

static const int64_t time_limits_ns[STAGE_COUNT] = {
	[STAGE_SYMBOLS] = 20 * NS_PER_SECOND, [STAGE_LINES] = 180 * NS_PER_SECOND
};
#define FIRST_BACKOFF_NS (30 * NS_PER_SECOND)
#define HANG_NS (2 * NS_PER_SECOND)

enum {
	MAX_BACKOFF_DOUBLINGS = 7,
	MAX_BYTES_PER_ADDRESS = 64 * 1024, /* far above any real chain of inlined calls */
};

struct session {
	struct symbolizer *symbolizer;
	struct worker_process *worker;
	enum stage stage;
	struct known_file *file;
	const struct symbol_query *query;
	struct search search;
	struct want want; /* the search's */
};

static void session_drop(struct session *session)
{
	search_drop(&session->search);
}

static int open_scratch(const struct session *session, uint64_t *room)
{
	return cache_dir_scratch(&session->symbolizer->cache,
				 worker_budget(session->symbolizer, session->stage), room);
}

/* The reply's number is the room in the file. Inflated DWARF is kept for the next job. */
static int send_scratch(struct session *session)
{
	struct known_file *file = session->file;
	uint64_t room = 0;
	AUTO(fd) int passing = -1;
	int fd;
	if (session->stage == STAGE_LINES) {
		HOLD(&session->symbolizer->lock);
		if (file->scratch_fd < 0)
			file->scratch_fd = open_scratch(session, &file->scratch_room);
		fd = file->scratch_fd;
		room = file->scratch_room;
	} else {
		fd = passing = open_scratch(session, &room);
	}
	return channel_send(&session->worker->channel, MESSAGE_FILE, &room,
			    fd < 0 ? 0 : sizeof(room), fd);
}

/* End the job, and note in the log that the next must be for one root alone. */
static int split_by_root(struct session *session)
{
	const struct chunk_header note = { session->stage, .file_flags = FILE_DEPENDS_ON_ROOT };
	HOLD(&session->symbolizer->lock);
	return answers_add_chunk(&session->file->answers, session->stage, &note, sizeof(note))
		       ?: -ECANCELED;
}

static int send_candidate(struct session *session, const struct want *want)
{
	if (!want->attempt) {
		session->want = *want;
		session->want.build_id[sizeof(want->build_id) - 1] = '\0';
		if (search_start(&session->search, want) < 0)
			return -ENOMEM;
	}
	uint64_t stamp = 0;
	AUTO(fd) int fd = search_next(&session->search, &stamp);
	if (fd >= 0 && !session->file->is_of_one_root && search_last_is_in_root(&session->search))
		return split_by_root(session);
	if (fd < 0) {
		debuginfod_request(session->symbolizer->debuginfod, session->want.build_id);
		HOLD(&session->symbolizer->lock);
		int rc = answers_add_miss(&session->file->answers,
					  &(struct miss){ session->search.stamp, session->want });
		if (rc < 0)
			return rc;
	}
	return channel_send(&session->worker->channel, MESSAGE_FILE, &stamp,
			    fd < 0 ? 0 : sizeof(stamp), fd);
}

static void report_refusal(struct session *session)
{
	const char *path = search_last_path(&session->search);
	if (!path)
		debuginfod_reject(session->symbolizer->debuginfod, session->want.build_id);
	HOLD(&session->symbolizer->lock);
	/* With nothing cached, the next run says so again. */
	session->file->answers.stays_in_memory = true;
	if (!EXCHANGE(session->file->was_refusal_reported, true))
		log_warning("refused %s: its %s does not match that of %s",
			    path ?: "a file from debuginfod",
			    session->want.build_id[0] ? "build id" : "checksum",
			    session->query->path);
}

static int store_chunk(struct session *session, const struct message *message)
{
	if (session->file->objects)
		return data_objects_add_chunk(session->file->objects, message->body.items,
					      message->body.count);
	HOLD(&session->symbolizer->lock);
	return answers_add_chunk(&session->file->answers, session->stage, message->body.items,
				 message->body.count);
}

/* @return the worker's verdict, or a negative errno with the worker ended. */
static int converse(struct session *session, uint64_t byte_allowance)
{
	AUTO(message) struct message message = MESSAGE_INIT;
	int rc;
	while ((rc = channel_receive(&session->worker->channel, &message)) == 0) {
		const struct want *want = (const struct want *)message.body.items;
		if (message.type == MESSAGE_DONE && message.body.count == sizeof(int32_t))
			return CLAMP(*(const int32_t *)message.body.items, -4095, 0);
		if (message.type == MESSAGE_WANT && message.body.count == sizeof(*want)) {
			rc = want->kind == WANT_SCRATCH ? send_scratch(session)
							: send_candidate(session, want);
		} else if (message.type == MESSAGE_REFUSED) {
			report_refusal(session);
		} else if (message.type == MESSAGE_CHUNK && message.body.count <= byte_allowance) {
			byte_allowance -= message.body.count;
			rc = store_chunk(session, &message);
		} else {
			rc = -EPROTO;
		}
		if (rc < 0)
			break;
	}
	worker_process_drop(session->worker);
	return rc;
}

/* Ask for the unknown addresses from `*next` on, as many as one job takes. */
static int run_job(struct session *session, size_t *next)
{
	const struct symbol_query *query = session->query;
	const struct symbolizer_config *config = &session->symbolizer->config;
	struct answers *answers = &session->file->answers;
	size_t most = MIN(query->address_count - *next, MAX_JOB_ADDRESSES), count = 0;
	AUTO(heap)
	struct job_request *request = calloc(1, sizeof(*request) + most * sizeof(uint64_t));
	if (!request)
		return -ENOMEM;
	request->memory_bytes = worker_budget(session->symbolizer, session->stage);
	request->stage = session->stage;
	request->subject = session->file->subject;
	request->demangle = config->demangle;
	request->llvm_names = config->llvm_names;
	uint64_t *addresses = (uint64_t *)(request + 1);
	pthread_mutex_lock(&session->symbolizer->lock);
	request->stamp = identity_stamp(&answers->identity);
	memcpy(request->build_id, answers->identity.build_id, sizeof(request->build_id));
	for (; *next < query->address_count && count < most; ++*next)
		if ((!count || query->addresses[*next] > addresses[count - 1]) &&
		    !answers_find(answers, session->stage, query->addresses[*next]))
			addresses[count++] = query->addresses[*next];
	pthread_mutex_unlock(&session->symbolizer->lock);
	if (!count)
		return 0;

	int rc = worker_process_start(session->worker)
			 ?: channel_send(&session->worker->channel, MESSAGE_JOB, request,
					 sizeof(*request) + count * sizeof(*addresses), query->fd);
	if (rc == 0)
		return converse(session, request->subject ? MAX_OBJECT_BYTES
							  : MAX_MESSAGE_SIZE +
								    count * MAX_BYTES_PER_ADDRESS);
	worker_process_drop(session->worker);
	return rc;
}

static int run_jobs(struct session *session)
{
	int rc = 0;
	for (size_t next = 0; rc == 0 && next < session->query->address_count;)
		rc = run_job(session, &next);
	return rc;
}

static const char *explain(int code)
{
	switch (code) {
	case -EPIPE:
		return "the worker crashed or was killed";
	case -ETIMEDOUT:
		return "the worker took too long";
	case -ENOMEM:
		return "that needs more memory than the limit allows";
	case -EFBIG:
	case -ENOSPC:
		return "there is no room on disk to inflate them; see --cache-dir";
	case -ENOTSUP:
		return "the kernel refused the worker's seccomp sandbox";
	case -ENOEXEC:
		return "it is not a little-endian ELF file";
	case -EBADMSG:
		return "they are malformed";
	default:
		return strerrordesc_np(-code) ?: "unknown error";
	}
}

static void record_outcome(const struct session *session, int rc, int64_t now_ns)
{
	struct attempts *attempts = &session->file->attempts[session->stage];
	if (rc == 0) {
		attempts->failures = 0;
		return;
	}
	/* Programs also run code from files that are not ELF. */
	log_at(attempts->failures || rc == -ENOEXEC ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
	       "cannot read the %s of %s: %s",
	       session->file->objects	       ? "variables"
	       : session->stage == STAGE_LINES ? "lines"
					       : "symbols",
	       session->query->path, explain(rc));
	unsigned doublings = MIN(attempts->failures, MAX_BACKOFF_DOUBLINGS);
	attempts->not_before_ns = now_ns + (attempts->failures || (rc != -EPIPE && rc != -ETIMEDOUT)
						    ? FIRST_BACKOFF_NS << doublings
						    : 0);
	attempts->failures++;
}

void dispatch(struct symbolizer *symbolizer, struct worker_process *worker, enum stage stage,
	      struct known_file *file, const struct symbol_query *query, int64_t deadline_ns)
{
	AUTO(session)
	struct session session = { symbolizer, worker,
				   stage,      file,
				   query,      { &symbolizer->config, &symbolizer->cache, query } };
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	const _Atomic int64_t *cutoff_ns = stage == STAGE_LINES ? &symbolizer->lines_cutoff_ns
								: &symbolizer->symbols_cutoff_ns;
	if (start_ns >= MIN(deadline_ns, *cutoff_ns))
		return;
	worker->channel.cutoff_ns = cutoff_ns;
	worker->channel.deadline_ns = MIN(deadline_ns, start_ns + time_limits_ns[stage]);
	int rc = run_jobs(&session);
	if (rc == -EPIPE) /* perhaps through no fault of this file */
		rc = run_jobs(&session);
	if (rc < 0)
		worker_process_drop(worker); /* libraries leak when they fail */

	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	HOLD(&symbolizer->lock);
	if (stage == STAGE_LINES && file->scratch_fd >= 0)
		known_file_keep_scratch(symbolizer, file);
	if (known_file_has_split(file))
		return;
	if (rc != -ETIMEDOUT || (now_ns - start_ns > HANG_NS && now_ns < *cutoff_ns))
		record_outcome(&session, rc, now_ns);
}
