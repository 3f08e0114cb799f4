/** @file Waits of every kind. Each thread prints what it measured: "NAME TID WALL CPU QUEUED", in
 * ns. */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

static int64_t wall_time_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define FOR_WALL_MS(ms)                                                                            \
	for (int64_t end_ns = wall_time_ns() + (ms)*1000000LL; wall_time_ns() < end_ns;)

/* The kernel's own account of this thread's waits for a CPU, or 0. */
static long long queued_time_ns(void)
{
	char text[96] = "";
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);
	const char *second = read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, ' ') : NULL;
	close(fd);
	return second ? atoll(second) : 0;
}

static void measure(const char *name, void (*run)(long), long ms)
{
	long long wall_ns = wall_time_ns(), cpu_ns = cpu_time_ns();
	run(ms);
	cpu_ns = cpu_time_ns() - cpu_ns;
	wall_ns = wall_time_ns() - wall_ns;
	dprintf(STDOUT_FILENO, "%s %d %lld %lld %lld\n", name, gettid(), wall_ns, cpu_ns,
		queued_time_ns());
}

struct job {
	const char *name;
	void (*run)(long ms);
	long ms;
	pthread_t thread;
};
#define JOB(function, ms) ((struct job){ #function, function, ms })

static void *run_job(void *argument)
{
	const struct job *job = argument;
	measure(job->name, job->run, job->ms);
	return NULL;
}

static void run_jobs(struct job *jobs, size_t count)
{
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	for (size_t i = 0; i < count; i++)
		REQUIRE(pthread_create(&jobs[i].thread, &small, run_job, &jobs[i]) == 0);
	for (size_t i = 0; i < count; i++)
		pthread_join(jobs[i].thread, NULL);
}
#define RUN_JOBS(...)                                                                              \
	run_jobs((struct job[]){ __VA_ARGS__ },                                                    \
		 sizeof((struct job[]){ __VA_ARGS__ }) / sizeof(struct job))

/* The nth of those that are allowed, round and round. */
static void move_to_cpu(unsigned nth)
{
	cpu_set_t allowed, one;
	REQUIRE(sched_getaffinity(getpid(), sizeof(allowed), &allowed) == 0);
	nth %= CPU_COUNT(&allowed);
	int cpu = 0;
	while (!CPU_ISSET(cpu, &allowed) || nth--)
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
}

static FRAME void in_sleep(long ms)
{
	FOR_WALL_MS(ms)
		usleep(50000);
}

static FRAME void in_futex(long ms)
{
	uint32_t word = 0;
	FOR_WALL_MS(ms)
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ 0, 3000000 });
}

static int ping[2], pong[2];

static FRAME void in_pipe(long ms)
{
	char byte;
	while (read(ping[0], &byte, 1) == 1)
		;
	KEEP_FRAME();
}

static FRAME void feeding_pipe(long ms)
{
	FOR_WALL_MS(ms) {
		usleep(200);
		REQUIRE(write(ping[1], "", 1) == 1);
	}
	close(ping[1]);
}

static FRAME void on_disk(long ms)
{
	static char block[64 << 10] __attribute__((aligned(4096)));
	int fd = open(".", O_TMPFILE | O_WRONLY | O_DSYNC, 0600);
	REQUIRE(fd >= 0);
	FOR_WALL_MS(ms)
		REQUIRE(pwrite(fd, block, sizeof(block), 0) > 0);
	close(fd);
}

static FRAME void contending(long ms)
{
	move_to_cpu(0);
	FOR_WALL_MS(ms)
		SPIN(ROUNDS)
			;
}

static FRAME void kinds(long ms)
{
	REQUIRE(pipe(ping) == 0);
	RUN_JOBS(JOB(in_sleep, ms), JOB(in_futex, ms), JOB(in_pipe, ms), JOB(feeding_pipe, ms),
		 JOB(on_disk, ms), JOB(contending, ms), JOB(contending, ms));
}

static FRAME void nap_shorter(void)
{
	usleep(100);
	KEEP_FRAME();
}

static FRAME void nap_longer(void)
{
	usleep(700);
	KEEP_FRAME();
}

/* Together they take about one period at 997 Hz, which would trap a sampler without chance. */
static FRAME void rhythm(long ms)
{
	long long wall_ns[2] = { 0 }, cpu_ns[2] = { 0 };
	FOR_WALL_MS(ms)
		for (int i = 0; i < 2; i++) {
			cpu_ns[i] -= cpu_time_ns();
			wall_ns[i] -= wall_time_ns();
			(i ? nap_longer : nap_shorter)();
			wall_ns[i] += wall_time_ns();
			cpu_ns[i] += cpu_time_ns();
		}
	for (int i = 0; i < 2; i++)
		printf("%s %d %lld %lld 0\n", i ? "nap_longer" : "nap_shorter", gettid(),
		       wall_ns[i], cpu_ns[i]);
}

static FRAME void wandering(long ms)
{
	unsigned turn = 0;
	FOR_WALL_MS(ms) {
		move_to_cpu(turn++);
		usleep(turn % 7 ? 50 : 3000);
	}
}

static FRAME void migration(long ms)
{
	RUN_JOBS(JOB(wandering, ms), JOB(wandering, ms));
}

static FRAME void pinging(long ms)
{
	char byte = 0;
	long trips = 0;
	move_to_cpu(0);
	FOR_WALL_MS(ms)
		for (int i = 0; i < 100; i++, trips++)
			REQUIRE(write(ping[1], &byte, 1) == 1 && read(pong[0], &byte, 1) == 1);
	close(ping[1]);
	dprintf(STDERR_FILENO, "%ld round trips\n", trips);
}

static FRAME void ponging(long ms)
{
	move_to_cpu(0);
	for (char byte; read(ping[0], &byte, 1) == 1;)
		REQUIRE(write(pong[1], &byte, 1) == 1);
}

static FRAME void switches(long ms)
{
	REQUIRE(pipe(ping) == 0 && pipe(pong) == 0);
	RUN_JOBS(JOB(pinging, ms), JOB(ponging, ms));
}

static FRAME void stuck_here(long ms)
{
	usleep(ms * 1000);
	KEEP_FRAME();
}

/* A storm of switches, and then one long wait. */
static FRAME void stuck(long ms)
{
	for (int i = 0; i < 200; i++)
		usleep(1);
	dprintf(STDOUT_FILENO, "stuck\n");
	stuck_here(ms);
	KEEP_FRAME();
}

static FRAME void dozing(long ms)
{
	FOR_WALL_MS(ms)
		usleep(30000);
}

/* THREADS of them, which wake often; with STUCK set, only once. */
static FRAME void crowd(long ms)
{
	size_t count = atol(getenv("THREADS") ?: "200");
	struct job *jobs = calloc(count, sizeof(*jobs));
	REQUIRE(jobs);
	for (size_t i = 0; i < count; i++)
		jobs[i] = getenv("STUCK") ? JOB(stuck_here, ms) : JOB(dozing, ms);
	run_jobs(jobs, count);
	free(jobs);
}

MAIN_WITH_MODES(MODE(kinds), MODE(rhythm), MODE(migration), MODE(switches), MODE(stuck),
		MODE(crowd))
