/**
 * @file replay CPUS PROCESSES: the agent's user space, from the rings to the stored file, on
 * generated traffic at 99 Hz. The first window warms the caches; the next two are measured.
 */
#include <ftw.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "tests/replay/traffic.h"
#include "userspace/capture/drain.h"
#include "userspace/export/store.h"

enum {
	RATE_HZ = 99,
	WINDOW_SECONDS = 15,
	MEASURED_WINDOWS = 2
};

static struct capture_config config = { .frequency_hz = RATE_HZ };
static struct programs programs;
static struct intake intake;
static struct drain drain;
static struct symbolizer *symbolizer;
static struct store store;
static struct wick_error err;

static struct totals {
	int64_t drain_ns, name_ns, write_ns;
	uint64_t samples, lost, windows, largest_window, stored;
} totals;

static void require(int rc)
{
	if (rc < 0)
		exit(fprintf(stderr, "replay: %s\n", err.text) > 0);
}

/* Of this process and its workers, since the last call. */
static int64_t lap_ns(void)
{
	static int64_t last_ns;
	struct rusage workers;
	getrusage(RUSAGE_CHILDREN, &workers);
	int64_t now_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
			 (workers.ru_utime.tv_sec + workers.ru_stime.tv_sec) * NS_PER_SECOND +
			 (workers.ru_utime.tv_usec + workers.ru_stime.tv_usec) * 1000;
	return now_ns - EXCHANGE(last_ns, now_ns);
}

static struct window *open_window(void)
{
	return window_new(&intake.sources, &config.event, RATE_HZ, drain.reached_ns,
			  clock_ns(CLOCK_REALTIME))
		       ?: (abort(), NULL);
}

static struct window *rotate(struct window *window)
{
	totals.samples += window->samples;
	totals.lost += window->losses[LOSS_MEMORY_LIMIT];
	totals.windows++;
	window_close(window, drain.reached_ns, drain.cpus->count);
	require(names_fill(symbolizer, window->profile, window->files.items, window->files.count,
			   SYMBOLIZER_NO_DEADLINE, &err));
	totals.largest_window = MAX(totals.largest_window, wick_profile_bytes(window->profile));
	totals.name_ns += lap_ns();
	require(store_add(&store, window->profile, store_place(&store, window->profile, WICK_GZIP),
			  WICK_GZIP, &(struct retention_limits){ 0 }, &err));
	window_free(window);
	totals.write_ns += lap_ns();
	return open_window();
}

static void replay_window(struct traffic *traffic, int64_t start_ns)
{
	struct window *window = open_window();
	for (int64_t tick = 1; tick <= RATE_HZ * WINDOW_SECONDS; tick++) {
		int64_t now_ns = start_ns + tick * NS_PER_SECOND / RATE_HZ;
		traffic_tick(traffic, now_ns - NS_PER_MS);
		if (tick % RATE_HZ && !traffic_wants_drain(traffic))
			continue;
		lap_ns();
		while (drain.reached_ns < now_ns) {
			intake_begin(&intake, now_ns, clock_ns(CLOCK_REALTIME));
			drain_run(&drain, window, now_ns, true);
			intake_end(&intake);
			totals.drain_ns += lap_ns();
			if (window_is_full(window))
				window = rotate(window);
		}
	}
	window_free(rotate(window));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	totals.stored += where->level == 1 && type == FTW_F ? status->st_size : 0;
	return remove(path);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], SYMBOLIZER_WORKER_COMMAND))
		return symbolizer_worker_main();
	char dir[] = "/tmp/wick-replay-XXXXXX", cache[sizeof(dir) + 8];
	if (argc != 3 || !mkdtemp(dir))
		return fputs("usage: replay CPUS PROCESSES\n", stderr) >= 0;
	snprintf(cache, sizeof(cache), "%s/cache", dir);
	struct cpus cpus = { .count = strtoul(argv[1], NULL, 10), .programs = &programs };
	struct budget budget = budget_plan(&config, cpus.count);
	struct traffic *traffic = traffic_new(&cpus, &budget, strtoul(argv[2], NULL, 10));
	const struct symbolizer_config symbols = { .cache_dir = cache,
						   .cache_bytes = 256 * MIB,
						   .memory_bytes = budget.symbolizer };
	require(event_parse("cpu-clock", &config.event, &err) ?: intake_init(&intake, &programs, &budget, &config, &err) ?: drain_init(&drain, &cpus, &intake));
	require(store_open(&store, dir, &err) ?: symbolizer_open(&symbols, &symbolizer, &err));

	for (int i = 0; i <= MEASURED_WINDOWS; i++) {
		if (i == 1)
			totals = (struct totals){ 0 };
		replay_window(traffic, (int64_t)i * WINDOW_SECONDS * NS_PER_SECOND);
	}
	symbolizer_free(symbolizer);
	totals.name_ns += lap_ns();
	nftw(dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	double total_ns = (double)(totals.drain_ns + totals.name_ns + totals.write_ns),
	       samples = (double)totals.samples;
	printf("%s CPUs, %s processes: %.2f%% of a core; %.0f ns a sample (drain %.0f, names %.0f, "
	       "write %.0f)\n",
	       argv[1], argv[2], 100 * total_ns / (MEASURED_WINDOWS * WINDOW_SECONDS * 1e9),
	       total_ns / samples, (double)totals.drain_ns / samples,
	       (double)totals.name_ns / samples, (double)totals.write_ns / samples);
	printf("  %lu samples in %lu files, %lu lost; %.1f bytes stored for each\n", totals.samples,
	       totals.windows, totals.lost,
	       (double)totals.stored * MEASURED_WINDOWS / (MEASURED_WINDOWS + 1) / samples);
	printf("  MiB: %zu in the kernel, %zu for processes, %lu for a window; the limit is %zu\n",
	       budget.in_kernel / MIB, processes_bytes(&intake.sources.processes) / MIB,
	       totals.largest_window / MIB, budget_default_limit(cpus.count) / MIB);
	return totals.lost > 0;
}
