#include "userspace/capture/window.h"
#include "userspace/profile/model.h"

static wick_id add_text(struct wick_profile *profile, wick_id labels, const char *key,
			const char *text)
{
	return *text ? wick_labels_add_text(profile, labels, wick_string(profile, key),
					    wick_string(profile, text))
		     : labels;
}

static wick_id add_set(struct wick_profile *profile, wick_id labels, const struct label_set *set)
{
	label_set_each(key, set)
		labels = add_text(profile, labels, key, label_value(key));
	return labels;
}

/* A set is built on its cgroup's, and that of a thread on its process's, once in each window. */
static wick_id cgroup_labels(struct window *window, uint64_t cgroup_id)
{
	struct labeler *labeler = &window->sources->labeler;
	uint64_t key = hash_word(hash_word(0, cgroup_id), labeler->generation);
	wick_id labels = (wick_id)map_get(&window->threads, key);
	if (labels)
		return labels;
	labels = add_set(window->profile, 0, labeler_of_cgroup(labeler, cgroup_id));
	return labels > 0 && map_put(&window->threads, key, labels) < 0 ? -ENOMEM : labels;
}

static wick_id process_labels(struct window *window, struct process *process,
			      const struct sample_record *record, uint64_t key)
{
	struct wick_profile *profile = window->profile;
	union task_name comm = labeler_comm(process, record);
	key = hash_word(hash_word(hash_word(key, comm.words[0]), comm.words[1]),
			!record->space_key);
	wick_id labels = (wick_id)map_get(&window->threads, key);
	if (labels)
		return labels;
	labels = cgroup_labels(window, record->cgroup_id);
	labels = add_set(profile, labels,
			 labeler_of_process(&window->sources->labeler, process, record));
	labels = wick_labels_add_number(profile, labels, wick_string(profile, "pid"), record->pid,
					0);
	return labels > 0 && map_put(&window->threads, key, labels) < 0 ? -ENOMEM : labels;
}

static wick_id thread_labels(struct window *window, wick_id labels,
			     const struct sample_record *record)
{
	char name[THREAD_NAME_SIZE + 1] = "";
	memcpy(name, record->thread_name, THREAD_NAME_SIZE);
	labels = add_text(window->profile, labels, "thread_name", name);
	return wick_labels_add_number(window->profile, labels, window->tid_key, record->tid, 0);
}

static void vote_for_main(struct window *window, wick_id mapping)
{
	if (!mapping)
		return;
	if (!window->main_mapping_votes)
		window->main_mapping = mapping;
	window->main_mapping_votes += window->main_mapping == mapping ? 1 : -1;
}

uint64_t window_thread_key(const struct window *window, const struct process *process,
			   const struct sample_record *record)
{
	uint64_t process_key = labeler_process_key(&window->sources->labeler, process, record);
	return hash_word(hash_word(process_key, record->tid),
			 hash_bytes(record->thread_name, sizeof(record->thread_name)));
}

wick_id window_labels(struct window *window, struct process *process,
		      const struct sample_record *record, uint64_t key)
{
	uint64_t known =
		map_get(&window->threads, key); /* the program's mapping, over the labels */
	if (!known) {
		uint64_t process_key =
			labeler_process_key(&window->sources->labeler, process, record);
		struct mapping *program = process_program(process);
		wick_id mapping = program ? window_mapping(window, process, program) : 0;
		wick_id labels = thread_labels(
			window, process_labels(window, process, record, process_key), record);
		known = (uint64_t)mapping << 32 | (uint32_t)labels;
		if (mapping < 0 || labels < 0 || map_put(&window->threads, key, known) < 0)
			return -ENOMEM;
	}
	vote_for_main(window, (wick_id)(known >> 32));
	/* Users cannot name this key, so the walk that looks for a duplicate is left out. */
	struct wick_profile *profile = window->profile;
	struct wick_label cpu = { .key = window->cpu_key, .number = record->cpu };
	if (record->source)
		return profile_push_label(profile, (wick_id)known, cpu);
	/* The sampler's are kept apart by their times, and on a large host few sets come twice. */
	return tree_append(&profile->label_sets, (wick_id)known,
			   table_intern(&profile->labels, &cpu));
}
