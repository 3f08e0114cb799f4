/** @file The labels of samples, and the verdicts of the rules on them. Only the sampling thread. */
#pragma once
#include "abi/targets.h"
#include "userspace/labels/cgroup_cache.h"
#include "userspace/process/processes.h"

/** BPF's side. Both are NULL where there is none. */
struct shared_targets {
	volatile struct target_control *control;
	struct ring_targets *rings;
};

struct labeler {
	uint32_t generation; /**< Changes whenever labels that were handed out may have. */
	uint32_t scope;
	struct label_policy *policy;
	struct processes *processes;
	struct shared_targets shared;
	struct cgroup_cache cgroups;
	struct pod_watch *watch; /* or NULL */
	struct map environments; /* by space key */
	struct map verdicts;
	struct label_set scratch;
	/** Or NULL. The labels that a process has given itself, or NULL. */
	const struct label_set *(*published)(void *context, const struct process *process);
	void *published_context;
	size_t byte_limit, environment_bytes;
	int64_t now_ns, swept_ns;
};

/**
 * Keeps nothing of `config`. It gives the API watch, if any, a moment to list the pods.
 * Call labeler_drop() even after a failure.
 */
int labeler_init(struct labeler *labeler, const struct label_config *config,
		 struct processes *processes, struct shared_targets shared, size_t byte_limit,
		 struct wick_error *err);
void labeler_drop(struct labeler *labeler);
/** Before each batch of samples: take in what has changed, and forget what is no longer used. */
void labeler_refresh(struct labeler *labeler, int64_t now_ns);
/** Take a record with SAMPLE_CGROUP_NOTE. */
void labeler_note_cgroup(struct labeler *labeler, const struct sample_record *note);

/* The two sets share no key, and are valid until the next call. */
const struct label_set *labeler_of_cgroup(struct labeler *labeler, uint64_t cgroup_id);
const struct label_set *labeler_of_process(struct labeler *labeler, struct process *process,
					   const struct sample_record *record);
union task_name labeler_comm(const struct process *process, const struct sample_record *record);

/** With labeler_comm(), all that those two sets depend on. */
static inline uint64_t labeler_process_key(const struct labeler *labeler,
					   const struct process *process,
					   const struct sample_record *record)
{
	uint64_t key = hash_word(process->space_key, process->serial << 24 ^ labeler->generation);
	return hash_word(key, record->cgroup_id);
}

/** Apply the rules. If they leave the sample out, BPF is told to leave out the likes of it. */
bool labeler_judge(struct labeler *labeler, struct process *process,
		   const struct sample_record *record);

static inline bool labeler_admits(struct labeler *labeler, struct process *process,
				  const struct sample_record *record)
{
	return !labeler->scope || labeler_judge(labeler, process, record);
}
