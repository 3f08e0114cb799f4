#include "userspace/export/cursor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "userspace/formats/window_name.h"

#define MAX_FILE_BYTES (64 * MIB)
#define SENT_LINE "sent %" PRIu32 " %" PRIu32 "\n"

void cursor_drop(struct cursor *cursor)
{
	vec_free(&cursor->pending);
	vec_free(&cursor->sent);
	fd_drop(&cursor->append_fd);
}

static void print(const struct cursor *cursor, FILE *out)
{
	fprintf(out, "after %" PRId64 "\n", cursor->after_ms);
	vec_each(window, &cursor->pending)
		if (*window <= cursor->after_ms)
			fprintf(out, "also %" PRId64 "\n", *window);
	if (cursor->expected_ms && cursor->expected_ms <= cursor->after_ms)
		fprintf(out, "also %" PRId64 "\n", cursor->expected_ms);
	if (cursor->sent.count)
		fprintf(out, "window %" PRId64 " %" PRIu64 "\n", cursor->partial_ms,
			cursor->partial_shape);
	vec_each(rows, &cursor->sent)
		fprintf(out, SENT_LINE, rows->from, rows->to);
}

static int save(struct cursor *cursor)
{
	fd_drop(&cursor->append_fd);
	AUTO(heap) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return -ENOMEM;
	print(cursor, out);
	if (fclose(out) != 0)
		return -ENOMEM;
	AUTO(draft) struct draft file = DRAFT_INIT;
	int rc = draft_open(&file, cursor->dir_fd) ?: file_write_all(file.fd, text, size);
	if (rc == 0)
		rc = fdatasync(file.fd) < 0 ? -errno : draft_commit(&file, cursor->file);
	if (rc == 0 && cursor->sent.count)
		cursor->append_fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
	return rc;
}

/* Whether the line is `word` and exactly `count` numbers. */
static bool is_line(const char *line, const char *word, uint64_t *numbers, size_t count)
{
	if (!text_starts_with(line, word))
		return false;
	char *at = (char *)line + strlen(word);
	for (size_t i = 0; i < count; i++) {
		if (at[0] != ' ' || at[1] < '0' || at[1] > '9')
			return false;
		numbers[i] = strtoull(at, &at, 10);
	}
	return at[*at == '\r'] == '\n' && numbers[0] < INT64_MAX / NS_PER_MS;
}

int cursor_parse(struct cursor *cursor, const char *text)
{
	uint64_t n[2];
	if (!is_line(text, "after", n, 1))
		return -EBADMSG;
	cursor->after_ms = (int64_t)n[0];
	int rc = 0;
	for (const char *line = strchr(text, '\n') + 1, *end; !rc && (end = strchr(line, '\n'));
	     line = end + 1) {
		if (is_line(line, "also", n, 1)) {
			rc = vec_push(&cursor->pending, n[0]);
		} else if (is_line(line, "window", n, 2)) {
			cursor->partial_ms = (int64_t)n[0];
			cursor->partial_shape = n[1];
		} else if (is_line(line, "sent", n, 2) && n[0] < n[1] && n[1] <= UINT32_MAX) {
			rc = vec_push(&cursor->sent, (struct row_range){ n[0], n[1] });
		} else {
			rc = -EBADMSG;
		}
	}
	return rc; /* an unfinished last line is an append that a power cut tore */
}

static int load(struct cursor *cursor)
{
	struct stat status;
	if (fstatat(cursor->dir_fd, cursor->file, &status, 0) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || (size_t)status.st_size > MAX_FILE_BYTES)
		return -EBADMSG;
	AUTO(heap) char *text = malloc(status.st_size + 2);
	ssize_t size = text ? file_read_text(cursor->dir_fd, cursor->file, text, status.st_size + 2)
			    : -ENOMEM;
	return size < 0 ? (int)size : cursor_parse(cursor, text);
}

static int compare_windows(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

struct scan {
	struct cursor *cursor;
	int64_t since_ms; /* for a new cursor; otherwise 0 */
	__typeof__(((struct cursor *)0)->pending) also;
};

static int visit_window(const char *name, void *context)
{
	struct scan *scan = context;
	struct cursor *cursor = scan->cursor;
	int64_t start_ns;
	if (!window_name_parse(name, &start_ns))
		return 0;
	int64_t window = start_ns / NS_PER_MS;
	if (window < scan->since_ms)
		cursor->after_ms = MAX(cursor->after_ms, window);
	bool is_pending = window > cursor->after_ms ||
			  (scan->also.count && bsearch(&window, scan->also.items, scan->also.count,
						       sizeof(window), compare_windows));
	return is_pending ? vec_push(&cursor->pending, window) : 0;
}

/*
 * Its date tells about how far it had got, but behind a backlog only its first line does.
 * @return the time from which to send windows again.
 */
static int64_t restart_damaged(struct cursor *cursor)
{
	enum {
		OVERLAP_MS = 60000
	};
	struct stat status = { 0 };
	fstatat(cursor->dir_fd, cursor->file, &status, 0);
	int64_t since_ms = timespec_ns(status.st_mtim) / NS_PER_MS - OVERLAP_MS;
	if (cursor->after_ms > 0)
		since_ms = MIN(since_ms, cursor->after_ms + 1);
	struct cursor fresh = CURSOR_INIT;
	fresh.dir_fd = cursor->dir_fd;
	memcpy(fresh.file, cursor->file, sizeof(fresh.file));
	cursor_drop(cursor);
	*cursor = fresh;
	log_warning("the store's %s is damaged; sending the windows from about where it had "
		    "got, some perhaps again",
		    cursor->file);
	return since_ms;
}

int cursor_open(struct cursor *cursor, int dir_fd, const char *file, int64_t since_ms,
		struct wick_error *err)
{
	*cursor = CURSOR_INIT;
	cursor->dir_fd = dir_fd;
	snprintf(cursor->file, sizeof(cursor->file), "%s", file);
	int rc = load(cursor);
	bool is_new = rc == -ENOENT;
	if (rc == -EBADMSG) {
		int64_t resume_ms = restart_damaged(cursor);
		since_ms = MIN(since_ms, resume_ms);
		is_new = true;
	}
	if (rc < 0 && !is_new)
		return error_sys(err, rc, "read the store's %s", file);
	struct scan scan = { cursor, is_new ? since_ms : 0, cursor->pending };
	memset(&cursor->pending, 0, sizeof(cursor->pending));
	vec_sort(&scan.also, compare_windows);
	rc = directory_each(dir_fd, visit_window, &scan);
	vec_free(&scan.also);
	if (rc < 0)
		return error_sys(err, rc, "list the store");
	vec_sort(&cursor->pending, compare_windows);
	if (is_new)
		save(cursor); /* a full disk must not stop the agent; the next save reports it */
	return 0;
}

static size_t position(const struct cursor *cursor, int64_t window_ms)
{
	size_t at = 0;
	while (at < cursor->pending.count && cursor->pending.items[at] != window_ms)
		at++;
	return at;
}

bool cursor_is_pending(const struct cursor *cursor, int64_t window_ms)
{
	return position(cursor, window_ms) < cursor->pending.count;
}

int cursor_expect(struct cursor *cursor, int64_t window_ms)
{
	cursor->expected_ms = window_ms;
	return window_ms <= cursor->after_ms ? save(cursor) : 0;
}

int cursor_add(struct cursor *cursor, int64_t window_ms)
{
	bool is_saved =
		EXCHANGE(cursor->expected_ms, 0) == window_ms || window_ms > cursor->after_ms;
	if (cursor_is_pending(cursor, window_ms))
		return 0;
	return vec_push(&cursor->pending, window_ms) ?: is_saved ? 0 : save(cursor);
}

int cursor_note_sent(struct cursor *cursor, int64_t window_ms, uint64_t shape,
		     struct row_range rows)
{
	if (cursor->partial_ms != window_ms || cursor->partial_shape != shape) {
		cursor->partial_ms = window_ms;
		cursor->partial_shape = shape;
		cursor->sent.count = 0;
		fd_drop(&cursor->append_fd);
	}
	if (vec_push(&cursor->sent, rows) < 0)
		return -ENOMEM;
	char line[32];
	int size = snprintf(line, sizeof(line), SENT_LINE, rows.from, rows.to);
	return cursor->append_fd >= 0 && file_write_all(cursor->append_fd, line, size) == 0
		       ? 0
		       : save(cursor);
}

void cursor_remove(struct cursor *cursor, int64_t window_ms)
{
	size_t at = position(cursor, window_ms);
	if (at < cursor->pending.count)
		memmove(cursor->pending.items + at, cursor->pending.items + at + 1,
			(--cursor->pending.count - at) * sizeof(window_ms));
}

int cursor_finish(struct cursor *cursor, int64_t window_ms)
{
	cursor_remove(cursor, window_ms);
	cursor->after_ms = MAX(cursor->after_ms, window_ms);
	if (cursor->partial_ms == window_ms)
		vec_free(&cursor->sent);
	return save(cursor);
}
