#include "userspace/capture/programs.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "abi/notes.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "sampler.skel.h"
#include "userspace/capture/btf_digest.h"
#include "userspace/capture/sources/sources.h"
#include "userspace/unwind/registers.h"

/* The verifier's log is long, so libbpf's words are shown only on request. */
PRINTF_LIKE(2, 0)
static int print_libbpf(enum libbpf_print_level level, const char *fmt, va_list args)
{
	return level != LIBBPF_DEBUG && log_threshold == LOG_LEVEL_DEBUG
		       ? vfprintf(stderr, fmt, args)
		       : 0;
}

static int open_cgroup(const char *path, struct wick_error *err)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;
	if (fd < 0 || fstatfs(fd, &system) < 0)
		return error_sys(err, -errno, "open cgroup %s", path);
	if (system.f_type != CGROUP2_SUPER_MAGIC && system.f_type != CGROUP_SUPER_MAGIC)
		return error_set(err, -ENOTDIR,
				 "%s is not a cgroup: name a directory under /sys/fs/cgroup", path);
	return MOVE_FD(fd);
}

static int configure(struct sampler_bpf *skeleton, const struct capture_config *config,
		     void *context)
{
	struct programs *programs = context;
	skeleton->rodata->settings = (struct sampler_settings){
		.code_mask = arch_code_mask(),
		.clock_period_ns = event_is_clock(&config->event)
					   ? event_clock_period_ns(config->frequency_hz)
					   : 0,
		.cell_mask = programs->tables.cell_count - 1,
		.bucket_mask = programs->tables.bucket_count - 1,
		.ring_size = programs->ring_size,
		.ring_count = programs->ring_count,
		.target_cgroup_fd = programs->cgroup_fd,
		.reads_traces = config->reads_traces,
		.has_uprobes = config->sources.alloc || config->sources.probes.count,
		.has_target_pids = config->pids.count > 0,
		.has_data = config->event.data_source != NULL,
	};
	bpf_map__set_max_entries(skeleton->maps.cells, programs->tables.cell_count);
	bpf_map__set_max_entries(skeleton->maps.buckets, programs->tables.bucket_count);
	bpf_map__set_max_entries(skeleton->maps.memos,
				 programs->tables.cell_count / CELLS_PER_MEMO_PAIR);
	bpf_map__set_max_entries(skeleton->maps.counters, programs->cpu_count);
	bpf_map__set_max_entries(skeleton->maps.target_pids, programs->pid_words);
	bpf_map__set_max_entries(skeleton->maps.first_ring, programs->ring_size);
	bpf_map__set_max_entries(skeleton->maps.ring_targets, programs->ring_count);
	bpf_map__set_max_entries(skeleton->maps.rings, programs->ring_count);
	bpf_program__set_autoload(skeleton->progs.follow_fork, config->pids.count > 0);
	bpf_program__set_autoload(skeleton->progs.name_address, programs->can_name_addresses);
	sources_leave_out(skeleton, NULL);
	return 0;
}

static int explain_load_failure(int code, const struct capture_config *config,
				struct wick_error *err)
{
	if (code == -EPERM)
		return error_set(err, code,
				 "the kernel refuses to load BPF programs: allow the bpf system "
				 "call in any seccomp "
				 "filter or security policy, leave lockdown's confidentiality "
				 "mode, run outside user "
				 "namespaces, and before Linux 5.11 raise the memlock limit "
				 "(ulimit -l unlimited)");
	error_sys(err, code, "load the BPF programs");
	return error_set(
		err, code,
		"%s. wick needs Linux 5.10 or later with BPF, and the BTF of that very kernel%s%s; "
		"--verbose shows the kernel's reasons",
		err->text, config->btf_path ? " in " : "", config->btf_path ?: "");
}

/* Write the digest of the kernel's own BTF to `fd`. If that fails, libbpf reads all of it. */
static bool digest_kernel_btf(int fd)
{
	size_t object_size;
	const void *object = sampler_bpf__elf_bytes(&object_size);
	struct bpf_object *programs = bpf_object__open_mem(object, object_size, NULL);
	AUTO(fd) int kernel_fd = open(KERNEL_BTF_PATH, O_RDONLY | O_CLOEXEC);
	struct btf *digest = programs ? btf_digest(kernel_fd, bpf_object__btf(programs)) : NULL;
	uint32_t size;
	const void *bytes = digest ? btf__raw_data(digest, &size) : NULL;
	bool is_written = bytes && file_write_all(fd, bytes, size) == 0;
	btf__free(digest);
	bpf_object__close(programs);
	return is_written;
}

int programs_load_instance(struct sampler_bpf **skeleton, const struct capture_config *config,
			   instance_setup *set_up, void *context, struct wick_error *err)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = config->btf_path);
	AUTO(fd) int digest_fd = memfd_create("btf", MFD_CLOEXEC);
	struct proc_path digest_path = proc_path(getpid(), "fd/%d", digest_fd);
	if (!config->btf_path && digest_kernel_btf(digest_fd))
		options.btf_custom_path = digest_path.text;
	/* The verifier gives up when a signal is pending, and SIGSTOP cannot be blocked. */
	int rc = -EAGAIN;
	for (int attempt = 0; attempt < 100 && rc == -EAGAIN; attempt++) {
		sampler_bpf__destroy(*skeleton);
		*skeleton = sampler_bpf__open_opts(&options);
		if (!*skeleton)
			return error_sys(err, -errno, "open the BPF programs");
		if ((rc = set_up(*skeleton, config, context)) < 0)
			break;
		sigset_t all, before;
		sigfillset(&all);
		pthread_sigmask(SIG_BLOCK, &all, &before);
		rc = sampler_bpf__load(*skeleton);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	malloc_trim(0); /* libbpf has just let go of all that it parsed */
	return rc < 0 ? explain_load_failure(rc, config, err) : 0;
}

static size_t array_bytes(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

void *share_array(const struct bpf_map *map)
{
	void *memory = mmap(NULL, array_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(map), 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static int run_program(const struct bpf_program *program, uint64_t argument)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument,
		    .ctx_size_in = sizeof(argument));
	return bpf_prog_test_run_opts(bpf_program__fd(program), &options);
}

static int calibrate(struct programs *programs, struct wick_error *err)
{
	_Static_assert(CALIBRATION_ARG0 == BPF_PROG_TEST_RUN, "what calibrate() looks for");
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
	int rc = run_program(programs->skeleton->progs.calibrate,
			     (uintptr_t)__builtin_frame_address(0));
	int64_t after_ns = clock_ns(CLOCK_MONOTONIC),
		kernel_ns = (int64_t)programs->skeleton->bss->host.now_ns;
	if (rc < 0)
		return error_sys(err, rc, "run a BPF program");
	if (!programs->skeleton->bss->host.user_regs_offset)
		return error_set(err, -ENOTSUP,
				 "cannot find a task's registers: the BTF is not that of the "
				 "running kernel");
	programs->clock_offset_ns =
		kernel_ns - CLAMP(kernel_ns, before_ns - NS_PER_MS, after_ns + NS_PER_MS);
	return 0;
}

/* Twice, for children born during the first pass. */
static void inherit_targets(struct programs *programs, const uint64_t *inherited)
{
	for (size_t i = 0; i < 2 * programs->pid_words; i++) {
		size_t word = i % programs->pid_words;
		uint64_t bits = __atomic_load_n(&inherited[word], __ATOMIC_RELAXED);
		if (bits)
			__atomic_fetch_or(&programs->target_pids[word], bits, __ATOMIC_RELAXED);
	}
}

/* The tracepoint comes first, so that no child is born between the scan and it. */
static int follow_targets(struct programs *programs, const struct capture_config *config,
			  struct wick_error *err)
{
	struct sampler_bpf *skeleton = programs->skeleton;
	if (!(skeleton->links.follow_fork = bpf_program__attach(skeleton->progs.follow_fork)))
		return error_sys(err, -errno, "attach to the sched_process_fork tracepoint");
	if (config->inherited_pids) {
		inherit_targets(programs, config->inherited_pids);
		return 0;
	}
	AUTO(vec) pid_list pids = { 0 };
	vec_each(root, &config->pids)
		if (vec_push(&pids, *root) < 0)
			return error_no_memory(err);
	for (int pass = 0; pass < 2; pass++) {
		int rc = pass ? proc_add_descendants(&pids) : 0;
		if (rc < 0)
			return error_sys(err, rc, "list processes");
		vec_each(pid, &pids)
			__atomic_fetch_or(&programs->target_pids[*pid / 64], 1ULL << *pid % 64,
					  __ATOMIC_RELAXED);
	}
	return 0;
}

int programs_load(struct programs *programs, const struct capture_config *config,
		  const struct budget *budget, size_t cpu_count, struct wick_error *err)
{
	libbpf_set_print(print_libbpf);
	*programs = (struct programs){
		.cgroup_fd = -1,
		.tables = { .cell_count = budget->table_cells,
			    .bucket_count = budget->table_cells / CELLS_PER_BUCKET },
		.cpu_count = cpu_count,
		.pid_words = config->pids.count ? MAX_PID / 64 + 1 : 1,
		.ring_size = budget->ring,
		.ring_count = howmany(cpu_count, CPUS_PER_RING),
		.can_name_addresses = libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT,
							      BPF_FUNC_snprintf, NULL) == 1,
	};
	if (config->cgroup_path &&
	    (programs->cgroup_fd = open_cgroup(config->cgroup_path, err)) < 0)
		return programs->cgroup_fd;
	int rc = programs_load_instance(&programs->skeleton, config, configure, programs, err);
	if (rc < 0)
		return rc;

	struct sampler_bpf *skeleton = programs->skeleton;
	programs->tables.oldest = &skeleton->bss->oldest_position;
	programs->briefings_fd = bpf_map__fd(skeleton->maps.briefings);
	programs->briefing_filter = skeleton->bss->briefing_filter;
	programs->receipts = skeleton->bss->receipts;
	programs->targets.control = &skeleton->bss->targeting;
	if (!(programs->tables.cells = share_array(skeleton->maps.cells)) ||
	    !(programs->tables.buckets = share_array(skeleton->maps.buckets)) ||
	    !(programs->targets.rings = share_array(skeleton->maps.ring_targets)) ||
	    !(programs->counters = share_array(skeleton->maps.counters)) ||
	    !(programs->target_pids = share_array(skeleton->maps.target_pids)))
		return error_sys(err, -errno, "map BPF's tables");
	rc = calibrate(programs, err);
	return rc < 0 || !config->pids.count ? rc : follow_targets(programs, config, err);
}

void unshare_array(const volatile void *memory, const struct bpf_map *map)
{
	if (memory)
		munmap((void *)memory, array_bytes(map));
}

void programs_drop(struct programs *programs)
{
	struct sampler_bpf *skeleton = programs->skeleton;
	if (skeleton) {
		unshare_array(programs->tables.cells, skeleton->maps.cells);
		unshare_array(programs->tables.buckets, skeleton->maps.buckets);
		unshare_array(programs->targets.rings, skeleton->maps.ring_targets);
		unshare_array(programs->counters, skeleton->maps.counters);
		unshare_array(programs->target_pids, skeleton->maps.target_pids);
	}
	sampler_bpf__destroy(skeleton);
	fd_drop(&programs->cgroup_fd);
}

int programs_open_ring(struct programs *programs, uint32_t index, struct wick_error *err)
{
	AUTO(fd)
	int fd =
		index ? bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, programs->ring_size,
				       NULL)
		      : fcntl(bpf_map__fd(programs->skeleton->maps.first_ring), F_DUPFD_CLOEXEC, 0);
	if (fd < 0 || (programs->ring_count > 1 &&
		       bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.rings), &index, &fd,
					   BPF_ANY) < 0))
		return error_sys(err, -errno, "create a BPF ring");
	return MOVE_FD(fd);
}

int64_t programs_now_ns(const struct programs *programs)
{
	return clock_ns(CLOCK_MONOTONIC) + programs->clock_offset_ns;
}

int programs_sampler_fd(const struct programs *programs)
{
	return bpf_program__fd(programs->skeleton->progs.take_sample);
}

const char *programs_name_address(struct programs *programs, uint64_t address)
{
	return run_program(programs->skeleton->progs.name_address, address) < 0
		       ? ""
		       : programs->skeleton->bss->kernel_name;
}
