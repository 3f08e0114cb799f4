#include "userspace/labels/labeler.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "userspace/labels/environment.h"
#include "userspace/process/procfs.h"

#define SWEEP_EVERY_NS (15 * NS_PER_SECOND)
#define FIRST_LIST_WAIT_NS (3 * NS_PER_SECOND)

/* Parts of the byte limit, as divisors. */
enum {
	CGROUPS_SHARE = 2,
	PODS_SHARE = 4,
	ENVIRONMENTS_SHARE = 8,
	VERDICTS_SHARE = 8
};

struct environment {
	uint32_t pid;
	struct label_set labels;
};

static void next_generation(struct labeler *labeler)
{
	labeler->generation++;
	map_drop(&labeler->verdicts);
	if (labeler->shared.control)
		labeler->shared.control->generation = labeler->generation;
}

int labeler_init(struct labeler *labeler, const struct label_config *config,
		 struct processes *processes, struct shared_targets shared, size_t byte_limit,
		 struct wick_error *err)
{
	*labeler = (struct labeler){ .processes = processes,
				     .shared = shared,
				     .byte_limit = byte_limit };
	int rc = label_policy_compile(config, &labeler->policy, err);
	if (rc == 0 && labeler->policy->api.url)
		rc = pod_watch_start(&labeler->policy->api, byte_limit / PODS_SHARE,
				     &labeler->watch, err);
	if (rc < 0)
		return rc;
	labeler->scope = labeler->policy->scope;
	cgroup_cache_init(&labeler->cgroups, labeler->policy, labeler->watch);
	if (shared.control) {
		char text[16384] = "";
		file_read_text(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text));
		shared.control->systemd_hierarchy = cgroup_v1_hierarchy(text, "name=systemd");
		shared.control->cpu_hierarchy = cgroup_v1_hierarchy(text, "cpu");
		shared.control->scope = labeler->scope;
	}
	next_generation(labeler);
	if (labeler->watch)
		pod_watch_await(labeler->watch, FIRST_LIST_WAIT_NS);
	return 0;
}

static size_t environment_size(const struct environment *environment)
{
	return sizeof(*environment) + 4 * sizeof(struct map_slot) +
	       label_set_bytes(&environment->labels);
}

/* `context` is the labeler, or NULL for all. */
static bool environment_expire(struct map_slot *slot, void *context)
{
	struct labeler *labeler = context;
	struct environment *environment = slot->pointer;
	if (labeler) {
		const struct process *process =
			processes_find(labeler->processes, environment->pid);
		if (process && process->space_key == slot->key)
			return false;
		labeler->environment_bytes -= environment_size(environment);
	}
	label_set_drop(&environment->labels);
	free(environment);
	return true;
}

static void forget_environments(struct labeler *labeler)
{
	map_sweep(&labeler->environments, environment_expire, NULL);
	map_drop(&labeler->environments);
	labeler->environment_bytes = 0;
}

void labeler_drop(struct labeler *labeler)
{
	pod_watch_free(labeler->watch);
	cgroup_cache_drop(&labeler->cgroups);
	forget_environments(labeler);
	map_drop(&labeler->verdicts);
	label_set_drop(&labeler->scratch);
	label_policy_free(labeler->policy);
}

void labeler_refresh(struct labeler *labeler, int64_t now_ns)
{
	labeler->now_ns = now_ns;
	bool has_changed = cgroup_cache_refresh(&labeler->cgroups, now_ns);
	size_t cgroups_limit = labeler->byte_limit / CGROUPS_SHARE;
	if (now_ns - labeler->swept_ns >= SWEEP_EVERY_NS ||
	    labeler->cgroups.bytes > cgroups_limit) {
		labeler->swept_ns = now_ns;
		has_changed |= cgroup_cache_expire(&labeler->cgroups, cgroups_limit);
		map_sweep(&labeler->environments, environment_expire, labeler);
	}
	if (has_changed)
		next_generation(labeler);
}

void labeler_note_cgroup(struct labeler *labeler, const struct sample_record *note)
{
	AUTO(heap) char *path = cgroup_path_of_names((const char *)(note + 1), note->layout);
	if (path && cgroup_cache_note(&labeler->cgroups, note->cgroup_id, path,
				      (int64_t)note->time_ns, labeler->now_ns))
		next_generation(labeler);
}

const struct label_set *labeler_of_cgroup(struct labeler *labeler, uint64_t cgroup_id)
{
	return &cgroup_cache_find(&labeler->cgroups, cgroup_id)->labels;
}

union task_name labeler_comm(const struct process *process, const struct sample_record *record)
{
	const char *name =
		*process->comm && record->pid != record->tid ? process->comm : record->thread_name;
	union task_name comm = { 0 };
	memcpy(comm.text, name, strnlen(name, sizeof(comm.text) - 1));
	return comm;
}

static const struct label_set *environment_of(struct labeler *labeler,
					      const struct process *process,
					      const struct sample_record *record)
{
	struct environment *environment =
		map_get_pointer(&labeler->environments, process->space_key);
	if (environment || !record->space_key)
		return environment ? &environment->labels : NULL;
	if (labeler->environment_bytes > labeler->byte_limit / ENVIRONMENTS_SHARE)
		forget_environments(labeler);
	environment = calloc(1, sizeof(*environment));
	if (!environment ||
	    map_put_pointer(&labeler->environments, process->space_key, environment) < 0) {
		free(environment);
		return NULL;
	}
	environment->pid = record->pid;
	if (!environment_read(record->pid, record->layout, &labeler->policy->variables,
			      &environment->labels) &&
	    record->tid != record->pid) /* the first thread may have ended */
		environment_read(record->tid, record->layout, &labeler->policy->variables,
				 &environment->labels);
	labeler->environment_bytes += environment_size(environment);
	return &environment->labels;
}

static void add_published(const struct labeler *labeler, const struct process *process,
			  struct label_set *labels)
{
	const struct label_policy *policy = labeler->policy;
	const struct label_set *published = labeler->published(labeler->published_context, process);
	if (published)
		label_set_each(key, published)
			if (!*label_set_get(&policy->statics, key) &&
			    !*label_set_get(&policy->pod_labels, key))
				label_set_add(labels, key, label_value(key));
}

const struct label_set *labeler_of_process(struct labeler *labeler, struct process *process,
					   const struct sample_record *record)
{
	struct label_set *labels = &labeler->scratch;
	labels->text.count = 0;
	const struct label_set *variables = labeler->policy->variables.text.count
						    ? environment_of(labeler, process, record)
						    : NULL;
	if (variables)
		label_set_add_all(labels, variables);
	if (labeler->published)
		add_published(labeler, process, labels);
	label_set_add_all(labels,
			  &cgroup_cache_find(&labeler->cgroups, record->cgroup_id)->defaults);

	const struct mapping *program = process_program(process);
	const char *exe = program && program->file ? program->file->path : "";
	union task_name comm = labeler_comm(process, record);
	const char *name = *exe			       ? text_base_name(exe)
			   : record->end == END_KERNEL ? "kernel"
						       : comm.text;
	/* A service keeps its name when its package is upgraded. */
	size_t suffix = text_ends_with(name, " (deleted)") ? strlen(" (deleted)") : 0;
	label_set_add_n(labels, "service_name", name, strlen(name) - suffix);
	label_set_add(labels, "exe", exe);
	if (program && program->binary)
		label_set_add(labels, "build_id", program->binary->elf.build_id);
	label_set_add(labels, "comm", comm.text);
	return labels;
}

enum verdict {
	VERDICT_KEEP = 1,
	VERDICT_DROP
};

static void add_number(struct label_set *labels, const char *key, uint32_t number)
{
	char text[16];
	snprintf(text, sizeof(text), "%u", number);
	label_set_add(labels, key, text);
}

/* `*is_final` is false while a label that is missing may yet be found. */
static enum verdict apply_rules(struct labeler *labeler, struct process *process,
				const struct sample_record *record, bool *is_final)
{
	const struct cgroup_entry *cgroup = cgroup_cache_find(&labeler->cgroups, record->cgroup_id);
	*is_final = cgroup_entry_is_settled(cgroup);
	struct label_set *labels = &labeler->scratch;
	labels->text.count = 0;
	if (labeler->scope & SCOPE_PROCESS) {
		struct mapping *program = process_program(process);
		if (program && label_policy_tests(labeler->policy, "build_id")) {
			files_open(&labeler->processes->files, program, &process->witness);
			*is_final &= program->binary != NULL;
		}
		*is_final &= record->space_key ? program != NULL
					       : record->end == END_KERNEL || !record->pid;
		/* A program may name its service at any time. */
		*is_final &= !labeler->published || !record->space_key ||
			     !label_policy_tests(labeler->policy, "service_name");
		labeler_of_process(labeler, process, record);
		add_number(labels, "pid", record->pid);
	}
	if (labeler->scope & SCOPE_THREAD) {
		label_set_add_n(labels, "thread_name", record->thread_name, THREAD_NAME_SIZE);
		add_number(labels, "tid", record->tid);
	}
	if (labeler->scope & SCOPE_CPU)
		add_number(labels, "cpu", record->cpu);
	label_set_add_all(labels, &cgroup->labels);
	return label_policy_admits(labeler->policy, labels) ? VERDICT_KEEP : VERDICT_DROP;
}

bool labeler_judge(struct labeler *labeler, struct process *process,
		   const struct sample_record *record)
{
	union task_name comm = labeler_comm(process, record);
	uint64_t key =
		verdict_key(labeler->generation, labeler->scope, record, record->space_key, &comm);
	enum verdict verdict = map_get(&labeler->verdicts, key);
	if (!verdict) {
		bool is_final;
		verdict = apply_rules(labeler, process, record, &is_final);
		if (!is_final)
			return verdict == VERDICT_KEEP;
		if (map_bytes(&labeler->verdicts) > labeler->byte_limit / VERDICTS_SHARE)
			map_drop(&labeler->verdicts);
		map_put(&labeler->verdicts, key, verdict);
	}
	if (verdict == VERDICT_DROP && labeler->shared.rings) {
		struct ring_targets *ring = &labeler->shared.rings[record->cpu / CPUS_PER_RING];
		__atomic_store_n(&ring->excluded[key % EXCLUDED_SLOTS], key, __ATOMIC_RELAXED);
	}
	return verdict == VERDICT_KEEP;
}
