#include "userspace/formats/threads.h"

#include <inttypes.h>

#include "base/text.h"

struct thread_key {
	int64_t pid, tid, labels;
};

struct sample_order {
	const struct wick_profile *profile;
	wick_id *thread_of; /* by label set: a position in the list + 1 */
};

static int64_t number_of(const struct wick_profile *profile, wick_id labels, const char *key)
{
	const struct wick_label *label = wick_labels_find(profile, labels, key);
	return label ? label->number : 0;
}

static int compare_samples(const void *left, const void *right, void *context)
{
	const struct sample_order *order = context;
	uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
	const struct wick_sample *a = &order->profile->samples.items[i];
	const struct wick_sample *b = &order->profile->samples.items[j];
	return COMPARE(order->thread_of[a->labels], order->thread_of[b->labels])
		       ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(i, j);
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;
	return COMPARE(b->total, a->total) ?: COMPARE(a->samples, b->samples);
}

static int number_threads(struct threads *threads, const struct sample_order *order)
{
	const struct wick_profile *profile = order->profile;
	TABLE(struct thread_key) keys = { 0 };
	int rc = table_append(&keys, &(struct thread_key){ 0 });
	vec_each(sample, &profile->samples) {
		if (rc < 0 || order->thread_of[sample->labels])
			continue;
		struct thread_key key = { number_of(profile, sample->labels, "pid"),
					  number_of(profile, sample->labels, "tid") };
		key.labels = key.pid || key.tid ? 0 : sample->labels + 1;
		rc = order->thread_of[sample->labels] = table_intern(&keys, &key);
		if (rc > (int)threads->list.count)
			rc = vec_push(&threads->list, (struct thread){ key.pid, key.tid });
	}
	table_unindex(&keys.table);
	free(keys.items);
	return MIN(rc, 0);
}

int threads_find(struct threads *threads, const struct wick_profile *profile, size_t type)
{
	size_t count = profile->samples.count;
	AUTO(heap) wick_id *thread_of = calloc(profile->label_sets.count, sizeof(*thread_of));
	struct sample_order order = { profile, thread_of };
	threads->order = calloc(count + 1, sizeof(*threads->order));
	if (!thread_of || !threads->order || number_threads(threads, &order) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		threads->order[i] = i;
	qsort_r(threads->order, count, sizeof(*threads->order), compare_samples, &order);
	for (const uint32_t *at = threads->order; at < threads->order + count; at++) {
		wick_id labels = profile->samples.items[*at].labels;
		struct thread *thread = &threads->list.items[thread_of[labels] - 1];
		if (!thread->sample_count++)
			thread->samples = at;
		thread->labels = labels;
		thread->total = add_saturating(thread->total, profile_values(profile, *at)[type]);
	}
	vec_sort(&threads->list, compare_threads);
	return 0;
}

void threads_drop(struct threads *threads)
{
	vec_free(&threads->list);
	free(threads->order);
}

static const char *text_of(const struct wick_profile *profile, wick_id labels, const char *key)
{
	const struct wick_label *label = wick_labels_find(profile, labels, key);
	return label && label->text ? profile_text(profile, label->text) : NULL;
}

static void describe_labels(const struct wick_profile *profile, wick_id labels, char *text,
			    size_t size)
{
	snprintf(text, size, "%s", labels ? "" : "all");
	tree_each(node, &profile->label_sets, labels) {
		const struct wick_label *label = &profile->labels.items[node->item];
		char number[24];
		size_t used = strlen(text);
		snprintf(number, sizeof(number), "%" PRId64, label->number);
		snprintf(text + used, size - used, "%s%s=%s", used ? " " : "",
			 profile_text(profile, label->key),
			 label->text ? profile_text(profile, label->text) : number);
	}
}

struct thread_names thread_names_of(const struct wick_profile *profile, const struct thread *thread)
{
	struct thread_names names;
	const char *comm = text_of(profile, thread->labels, "comm");
	snprintf(names.process, sizeof(names.process), "%s", comm ?: "process");
	if (thread->pid || thread->tid)
		snprintf(names.thread, sizeof(names.thread), "%s",
			 text_of(profile, thread->labels, "thread_name") ?: comm ?: "thread");
	else
		describe_labels(profile, thread->labels, names.thread, sizeof(names.thread));
	return names;
}

const char *frame_name(const struct wick_profile *profile, wick_id location, wick_id line,
		       char scratch[320])
{
	const struct wick_function *function =
		&profile->functions.items[profile->lines.items[line].function];
	if (function->name || function->system_name)
		return profile_text(profile, function->name ?: function->system_name);
	const struct wick_location *place = &profile->locations.items[location];
	const char *binary =
		text_base_name(profile_text(profile, profile->mappings.items[place->mapping].file));
	snprintf(scratch, 320, "%.255s%s0x%" PRIx64, binary, *binary ? "+" : "", place->address);
	return scratch;
}
