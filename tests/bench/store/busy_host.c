/*
 * busy_host STORE WINDOWS RECORDED...: the store of a host with 16 busy CPUs at the agent's
 * defaults. Its samples are the recorded ones, over and over, at new times and in ten services for
 * each program.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/clock.h"
#include "userspace/formats/window_name.h"
#include "userspace/profile/import.h"

#define WINDOW_NS (15 * NS_PER_SECOND)
#define PERIOD_NS (NS_PER_SECOND / 19)
#define FIRST_NS (1798761600 * NS_PER_SECOND)

enum {
	CPUS = 16,
	WINDOW_SAMPLES = CPUS * 19 * 15,
};

static struct wick_error err;

static void require(bool is_good, const char *what)
{
	if (is_good)
		return;
	fprintf(stderr, "busy_host: %s failed %s\n", what, err.text);
	exit(EXIT_FAILURE);
}

static bool is_service(const char *key, void *context)
{
	return !strcmp(key, "service_name");
}

static struct wick_profile *read_pool(char **paths)
{
	struct wick_profile *pool = NULL;
	for (; *paths; paths++) {
		AUTO(fd) int fd = open(*paths, O_RDONLY);
		AUTO(wick_profile) struct wick_profile *window = NULL;
		require(wick_profile_read(fd, &window, &err) == 0 &&
				wick_profile_filter_labels(
					window, NULL, &(struct wick_matcher){ is_service }) >= 0 &&
				wick_profile_merge(&pool, window, 0, &err) == 0,
			*paths);
	}
	require(pool && pool->samples.count, "finding samples");
	return pool;
}

static wick_id add_service(struct wick_profile *window, wick_id labels)
{
	const struct wick_label *comm = wick_labels_find(window, labels, "comm");
	char name[64];
	snprintf(name, sizeof(name), "%s-%ld", comm ? profile_text(window, comm->text) : "other",
		 random() % 11 * (random() % 10) / 10);
	const char *const keys[] = { "service_name", "container", "pod" };
	for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
		wick_id more = wick_labels_add_text(window, labels, wick_string(window, keys[i]),
						    wick_string(window, name));
		labels = more == -EEXIST ? labels : more;
	}
	return labels;
}

static void write_window(const struct wick_profile *pool, const char *store, int64_t number)
{
	AUTO(wick_profile) struct wick_profile *window = wick_profile_new_like(pool);
	require(window, "making a window");
	AUTO(importer) struct importer importer = { .into = window, .from = pool };
	int64_t start_ns = FIRST_NS + number * WINDOW_NS;
	window->header.period = PERIOD_NS;
	wick_profile_set_time(window, start_ns, WINDOW_NS);
	for (int64_t i = 0; i < WINDOW_SAMPLES; i++) {
		struct wick_sample sample =
			pool->samples.items[(number * WINDOW_SAMPLES + i) % pool->samples.count];
		require(wick_sample_add(
				window, import_stack(&importer, sample.stack),
				add_service(window, import_label_set(&importer, sample.labels)),
				start_ns + i * WINDOW_NS / WINDOW_SAMPLES,
				(int64_t[]){ 1, PERIOD_NS }) == 0,
			"adding a sample");
	}
	wick_fact_set(window, "host", "busy");
	wick_fact_set(window, "cpus", "16");
	wick_fact_add(window, "stall.cpu_some_ns", random() % (WINDOW_NS / 10));
	char name[WINDOW_NAME_SIZE], path[PATH_MAX];
	window_name_make(name, start_ns, WICK_GZIP);
	snprintf(path, sizeof(path), "%s/%s", store, name);
	AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	require(wick_pprof_write(window, fd, NULL, &err) == 0, path);
}

int main(int argc, char **argv)
{
	require(argc > 3, "reading the arguments");
	AUTO(wick_profile) struct wick_profile *pool = read_pool(argv + 3);
	printf("%zu recorded samples, dealt out %d to a window\n", pool->samples.count,
	       WINDOW_SAMPLES);
	for (int64_t number = 0; number < strtoll(argv[2], NULL, 10); number++)
		write_window(pool, argv[1], number);
	return EXIT_SUCCESS;
}
