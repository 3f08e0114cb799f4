#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "tests/unit/unit.h"
#include "userspace/cli/export_options.h"
#include "userspace/export/exporters.h"
#include "userspace/export/server.h"
#include "userspace/formats/window_name.h"

#define FILE_NAME CURSOR_PREFIX "test"

static char dir[32];
static int dir_fd;

static int make_store(void **state)
{
	snprintf(dir, sizeof(dir), "/tmp/wick-export-XXXXXX");
	dir_fd = mkdtemp(dir) ? open(dir, O_RDONLY | O_DIRECTORY) : -1;
	return dir_fd < 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static int remove_store(void **state)
{
	close(dir_fd);
	return nftw(dir, remove_entry, 4, FTW_DEPTH);
}

static void write_file(const char *name, const char *text)
{
	AUTO(fd) int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

static void store_window(int64_t window_ms)
{
	char name[WINDOW_NAME_SIZE];
	window_name_make(name, window_ms * NS_PER_MS, WICK_GZIP);
	AUTO(wick_profile)
	struct wick_profile *profile =
		wick_profile_new(&(struct wick_type_name){ "samples", "count" }, 1, NULL, 1);
	AUTO(fd) int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	assert_int_equal(wick_pprof_write(profile, fd, NULL, NULL), 0);
}

static void restart(struct cursor *cursor)
{
	cursor_drop(cursor);
	assert_int_equal(cursor_open(cursor, dir_fd, FILE_NAME, INT64_MAX, NULL), 0);
}

/* The clock jumps about, and the agent dies at every point, also before it can say "stored". */
static void every_window_is_pending_until_finished(void **state)
{
	enum {
		TIMES = 512
	};
	enum {
		UNUSED,
		UNSENT,
		SENT
	} windows[TIMES] = { SENT };
	store_window(300);
	windows[300] = SENT; /* from before the exporter */
	AUTO(cursor) struct cursor cursor = CURSOR_INIT;
	restart(&cursor);
	uint64_t seed = 1;
	for (int step = 0; step < 150; step++) {
		int64_t window = (int64_t)(random_next(&seed) % TIMES);
		uint64_t action = random_next(&seed) % 8;
		if (action < 5 && windows[window] == UNUSED) {
			assert_int_equal(cursor_expect(&cursor, window), 0);
			if (action > 0) {
				store_window(window);
				windows[window] = UNSENT;
			}
			if (action > 1)
				assert_int_equal(cursor_add(&cursor, window), 0);
			else
				restart(&cursor);
		} else if (action == 5) {
			restart(&cursor);
		} else if (cursor.pending.count) {
			windows[cursor.pending.items[0]] = SENT;
			assert_int_equal(cursor_finish(&cursor, cursor.pending.items[0]), 0);
		}
		for (int64_t i = 1; i < TIMES; i++)
			if (cursor_is_pending(&cursor, i) != (windows[i] == UNSENT))
				fail_msg("step %d: window %" PRId64 " is in state %d", step, i,
					 windows[i]);
	}
}

static void cursor_files(void **state)
{
	static const struct {
		const char *name, *text;
		size_t ranges; /* a damaged one starts afresh */
	} rows[] = {
		{ "progress", "after 5\nwindow 9 77\nsent 0 4\nsent 8 9\n", 2 },
		{ "torn append", "after 5\nwindow 9 77\nsent 0 4\nsent 8 1", 1 },
		{ "empty", "", 0 },
		{ "backwards", "after 5\nsent 4 0\n", 0 },
		{ "past the end of time", "after 99999999999999999999\n", 0 },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(cursor) struct cursor cursor = CURSOR_INIT;
		write_file(FILE_NAME, rows[i].text);
		int rc = cursor_open(&cursor, dir_fd, FILE_NAME, 0, NULL);
		if (rc < 0 || cursor.sent.count != rows[i].ranges)
			fail_msg("%s: got %d and %zu ranges", rows[i].name, rc, cursor.sent.count);
	}
}

static void a_damaged_cursor_keeps_its_backlog(void **state)
{
	store_window(5);
	store_window(9);
	write_file(FILE_NAME, "after 5\ngarbage\n");
	AUTO(cursor) struct cursor cursor = CURSOR_INIT;
	restart(&cursor);
	assert_false(cursor_is_pending(&cursor, 5));
	assert_true(cursor_is_pending(&cursor, 9));
}

static int configure(struct exporters *exporters, const char *first, const char *second,
		     struct wick_error *err)
{
	AUTO(export_options) struct export_options options = { 0 };
	const char *texts[] = { first, second };
	char arguments[2][256];
	for (size_t i = 0; i < 2 && texts[i]; i++) {
		/* "@" stands for a socket in the store, on which nobody listens. */
		const char *at = strstr(texts[i], "=@");
		if (at)
			snprintf(arguments[i], sizeof(arguments[i]), "%.*s=unix://%s/%s",
				 (int)(at - texts[i]), texts[i], dir, at + 2);
		assert_int_equal(vec_push(&options.arguments, at ? arguments[i] : texts[i]), 0);
	}
	return export_options_parse(&options, err)
		       ?: exporters_configure(exporters, options.configs.items,
					      options.configs.count, err);
}

static void bad_settings_name_the_cause_and_no_secret(void **state)
{
	static const char *const rows[][2] = {
		{ "http://me:hush@127.0.0.1/?a=b", "write KIND=URL" },
		{ "parka=@a", "'parka' is not one of" },
		{ "otlp=", "url needs a value" },
		{ "otlp=me:hush@127.0.0.1:4318", "must start with http://" },
		{ "otlp=http://me:hush@[bad", "not valid" },
		{ "otlp=@a,tenat=blue", "unknown key 'tenat'" },
		{ "otlp=@a,header=Key: a,hush", "write \\," },
		{ "otlp=@a,header=hush", "NAME: VALUE" },
		{ "otlp=@a,header=A: hush\r\nB: c", "one line" },
		{ "otlp=@a,tenant=a\nb", "one line" },
		{ "otlp=@a,token-file=/nowhere/hush", "read token-file: No such file" },
		{ "otlp=@a,token-file=/dev/null", "not a regular file" },
		{ "otlp=@a,user=me", "needs token-file" },
		{ "otlp=@a,ca-file=/nowhere", "https://" },
		{ "otlp=@a,timeout=soon", "timeout" },
		{ "otlp=@a,insecure-skip-verify=perhaps", "true or false" },
		{ "otlp=@a,name=../x", "letters" },
		{ "pprof=@a,drop-label=pod", "as they are" },
	};
	AUTO(exporters) struct exporters *exporters = exporters_new(dir_fd);
	struct wick_error err;
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		err = (struct wick_error){ 0 };
		if (configure(exporters, rows[i][0], NULL, &err) == 0 ||
		    !strstr(err.text, rows[i][1]) || strstr(err.text, "hush"))
			fail_msg("%s: got '%s'", rows[i][0], err.text);
	}
	assert_int_equal(configure(exporters, "otlp=@a", "otlp=@a", &err), -EINVAL);
	assert_int_equal(configure(exporters,
				   " OTLP_grpc =@a , Max_Age = 1h, insecure-skip-verify=No,", NULL,
				   &err),
			 0);
}

static void reloads_keep_cursors_and_deletions_are_counted(void **state)
{
	AUTO(exporters) struct exporters *exporters = exporters_new(dir_fd);
	struct export_stats stats[MAX_EXPORTERS];
	struct wick_error err;
	store_window(500);
	assert_int_equal(configure(exporters, "pprof=@a", NULL, &err), 0);
	for (int64_t window = 1000; window <= 3000; window += 1000) {
		exporters_expect(exporters, window * NS_PER_MS);
		store_window(window);
		exporters_notify(exporters, window * NS_PER_MS);
	}
	assert_false(exporters_forget(exporters, 500 * NS_PER_MS));
	assert_true(exporters_forget(exporters, 2000 * NS_PER_MS));

	assert_int_equal(configure(exporters, "pprof=@new", "pprof=@a", &err), 0);
	assert_int_equal(exporters_stats(exporters, stats), 2);
	assert_string_equal(stats[0].name, "pprof-2");
	assert_int_equal(stats[0].windows_pending, 2);
	assert_int_equal(stats[1].windows_pending, 0);

	assert_int_equal(configure(exporters, "pprof=@moved", "pprof=@new", &err), 0);
	assert_int_not_equal(configure(exporters, "otlp=@a", "otlp=@b,user=me", &err), 0);
	assert_int_equal(exporters_stats(exporters, stats), 2);
	assert_string_equal(stats[0].name, "pprof");
	assert_int_equal(stats[0].windows_pending, 2);
	assert_int_equal(stats[0].windows_deleted, 1);
	assert_true(stats[0].lag_ns > 0 && stats[1].lag_ns == 0);

	assert_int_equal(configure(exporters, NULL, NULL, &err), 0);
	assert_int_equal(exporters_stats(exporters, stats), 0);
	assert_false(exporters_forget(exporters, 3000 * NS_PER_MS));
}

static void replies_are_judged_by_each_protocol(void **state)
{
	static const struct {
		const struct backend *backend;
		int status;
		enum verdict want;
		const char *headers[2];
	} rows[] = {
		{ &datadog_backend, 202, VERDICT_ACCEPTED },
		{ &datadog_backend, 403, VERDICT_RETRY },
		{ &pprof_backend, 0, VERDICT_RETRY },
		{ &pprof_backend, 422, VERDICT_REFUSED },
		{ &pyroscope_backend, 429, VERDICT_DOUBTFUL },
		{ &pyroscope_backend, 500, VERDICT_DOUBTFUL },
		{ &pyroscope_backend, 502, VERDICT_RETRY },
		{ &otlp_backend, 0, VERDICT_RETRY },
		{ &otlp_backend, 401, VERDICT_REFUSED },
		{ &otlp_backend, 504, VERDICT_RETRY },
		{ &otlp_grpc_backend, 200, VERDICT_ACCEPTED, { "Grpc-Status: 0\r\n" } },
		{ &otlp_grpc_backend, 200, VERDICT_RETRY, { "grpc-status: 14\r\n" } },
		{ &otlp_grpc_backend, 200, VERDICT_REFUSED, { "grpc-status: 13\r\n" } },
		{ &otlp_grpc_backend,
		  200,
		  VERDICT_TOO_LARGE,
		  { "grpc-status: 8\r\n",
		    "grpc-message: received message larger than max (9 vs. 4)\r\n" } },
		{ &parca_backend, 200, VERDICT_RETRY, { "grpc-status: none\r\n" } },
		{ &parca_backend, 200, VERDICT_RETRY, { "grpc-status: 16\r\n" } },
		{ &parca_backend, 200, VERDICT_DOUBTFUL, { "grpc-status: 13\r\n" } },
	};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct reply reply = REPLY_INIT;
		reply.status = rows[i].status;
		for (size_t line = 0; line < 2 && rows[i].headers[line]; line++)
			reply_add_header(&reply, rows[i].headers[line],
					 strlen(rows[i].headers[line]));
		enum verdict got = rows[i].backend->judge(&reply);
		if (got != rows[i].want)
			fail_msg("row %zu: got %d", i, got);
	}
}

/* What the agent writes, in each compression, large enough that records straddle the steps. */
static void slices_add_up_to_the_window(void **state)
{
	enum {
		SAMPLES = 3000
	};
	AUTO(wick_profile)
	struct wick_profile *window =
		wick_profile_new(&(struct wick_type_name){ "samples", "count" }, 1, NULL, 1);
	uint64_t seed = 2;
	for (int i = 0; i < SAMPLES; i++) {
		wick_id stack = 0;
		for (uint64_t depth = random_next(&seed) % 80; depth; depth--)
			stack = wick_stack_push(
				window, stack,
				wick_location_add(window, 0, 1 + random_next(&seed) % 300, 0));
		wick_id labels =
			wick_labels_add_text(window, 0, wick_string(window, "service_name"),
					     wick_string(window, i % 3 ? "a" : "b"));
		assert_int_equal(wick_sample_add(window, stack, labels, 1 + i, &(int64_t){ 1 }), 0);
	}
	for (enum wick_compression kind = WICK_GZIP; kind <= WICK_UNCOMPRESSED; kind++) {
		AUTO(heap) void *file = NULL;
		size_t size;
		uint64_t counted;
		assert_int_equal(wick_pprof_encode(window, &(struct wick_write_options){ kind },
						   &file, &size, NULL),
				 0);
		assert_int_equal(window_file_count(reader_of(file, size - 1), &counted), -EBADMSG);
		assert_int_equal(window_file_count(reader_of(file, size), &counted), 0);
		assert_int_equal(counted, SAMPLES);
		AUTO(series_table) struct series_table table;
		assert_int_equal(series_table_parse(&table, reader_of(file, size),
						    pyroscope_backend.style, &EXPORT_CONFIG_INIT),
				 0);
		for (struct allowance left = { { 0, table.rows.count } };
		     left.rows.from < left.rows.to;) {
			left.bytes = 32 * KIB;
			AUTO(wick_profile) struct wick_profile *slice = series_slice(&table, &left);
			AUTO(heap) void *plain = NULL;
			assert_int_equal(
				wick_pprof_encode(slice,
						  &(struct wick_write_options){ WICK_UNCOMPRESSED },
						  &plain, &size, NULL),
				0);
			assert_in_range(size, 1, 32 * KIB);
			counted -= profile_total(slice, 0);
		}
		assert_int_equal(counted, 0);
	}
}

int main(void)
{
#define IN_STORE(test) cmocka_unit_test_setup_teardown(test, make_store, remove_store)
	const struct CMUnitTest tests[] = {
		IN_STORE(every_window_is_pending_until_finished),
		IN_STORE(cursor_files),
		IN_STORE(a_damaged_cursor_keeps_its_backlog),
		IN_STORE(bad_settings_name_the_cause_and_no_secret),
		IN_STORE(reloads_keep_cursors_and_deletions_are_counted),
		cmocka_unit_test(replies_are_judged_by_each_protocol),
		cmocka_unit_test(slices_add_up_to_the_window),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
