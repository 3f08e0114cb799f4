#include "userspace/pgo/data_samples.h"

#include "base/text.h"
#include "symbolizer/objects.h"
#include "userspace/names/data_names.h"

enum source {
	FROM_PEBS = 1,
	FROM_IBS = 2,
	FROM_ALL_FAULTS = 4,
	FROM_SOME_FAULTS = 8,
};

/* With 95% confidence, what none of so many samples met has under 0.01% of the accesses. */
#define SAMPLES_TO_SHOW_COLD 30000
#define LARGEST_PAGE (64 * KIB)
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

void data_samples_drop(struct data_samples *samples)
{
	map_drop(&samples->counts);
}

static enum source source_of(const char *fact)
{
	return !strcmp(fact, DATA_FROM_PEBS)	     ? FROM_PEBS
	       : !strcmp(fact, DATA_FROM_IBS)	     ? FROM_IBS
	       : !strcmp(fact, DATA_FROM_ALL_FAULTS) ? FROM_ALL_FAULTS
						     : FROM_SOME_FAULTS;
}

/* A file that was merged from several has several values of a fact. */
static void note_evidence(struct data_samples *samples, const struct wick_profile *from)
{
	vec_each(fact, &from->facts) {
		const char *key = profile_text(from, fact->key),
			   *text = profile_text(from, fact->text);
		uint64_t *reach = !strcmp(key, DATA_FACT_FILE_REACH)   ? &samples->file_reach
				  : !strcmp(key, DATA_FACT_ZERO_REACH) ? &samples->zero_reach
								       : NULL;
		if (reach)
			*reach = MAX(*reach, strtoull(text, NULL, 10));
		if (!strcmp(key, DATA_FACT))
			samples->sources |= source_of(text);
	}
	samples->has_losses |=
		wick_fact_count(from, "lost.") || wick_fact_count(from, DATA_FACT_UNPLACED);
	samples->has_unseen |= wick_fact_count(from, DATA_FACT_UNSEEN) > 0;
	/* `wick report` saves what its filters leave, with the counts of the whole. */
	samples->is_biased |= profile_total(from, 0) < wick_fact_count(from, "end.");
}

enum {
	STACK_HAS_PROGRAM = 1,
	STACK_IS_RUNNING = 2, /* not being loaded by the kernel or the dynamic linker */
};

static uint8_t *classify_stacks(const struct program *program, const struct wick_profile *from)
{
	AUTO(heap) uint8_t *of_mapping = calloc(from->mappings.count, 1);
	uint8_t *of_stack = of_mapping ? calloc(from->stacks.count, 1) : NULL;
	for (size_t id = 1; of_stack && id < from->mappings.count; id++) {
		const char *name =
			text_base_name(profile_text(from, from->mappings.items[id].file));
		of_mapping[id] =
			program_has_mapping(program, from, (wick_id)id) * STACK_HAS_PROGRAM |
			!text_starts_with(name, "ld-linux") * STACK_IS_RUNNING;
	}
	for (size_t id = 1; of_stack && id < from->stacks.count; id++) {
		struct wick_node node = from->stacks.items[id];
		enum wick_frame_kind kind = wick_location_kind(from, node.item);
		of_stack[id] =
			kind != WICK_FRAME_NATIVE && kind != WICK_FRAME_GO
				? of_stack[node.parent]
				: (of_stack[node.parent] & STACK_HAS_PROGRAM) |
					  of_mapping[from->locations.items[node.item].mapping];
	}
	return of_stack;
}

int data_samples_add(struct wick_profile *from, void *context, struct wick_error *err)
{
	struct data_samples *samples = context;
	const struct program *program = samples->program;
	if (!wick_fact_text(from, DATA_FACT))
		return 0;
	note_evidence(samples, from);
	samples->saw_other_build |= program_has_other_build(program, from);
	AUTO(heap) uint8_t *stacks = classify_stacks(program, from);
	if (!stacks)
		return error_no_memory(err);
	for (size_t i = 0; i < from->samples.count; i++) {
		struct wick_sample sample = from->samples.items[i];
		int64_t count = MAX(profile_values(from, i)[0], 0);
		if (stacks[sample.stack] & STACK_HAS_PROGRAM)
			samples->process_count = add_saturating(samples->process_count, count);
		const struct wick_label *id =
			wick_labels_find(from, sample.labels, DATA_KEY_BUILD_ID);
		if (!id || strcmp(profile_text(from, id->text), program->elf.build_id) != 0)
			continue;
		/* pprof leaves out a label whose number is 0. */
		const struct wick_label *at =
			wick_labels_find(from, sample.labels, DATA_KEY_ADDRESS);
		uint64_t address = at ? at->number : 0;
		int64_t sum = (int64_t)map_get(&samples->counts, address) ?: 1;
		samples->count = add_saturating(samples->count, count);
		if (stacks[sample.stack] & STACK_IS_RUNNING)
			sum = add_saturating(sum, count);
		if (map_put(&samples->counts, address, sum) < 0)
			return error_no_memory(err);
	}
	return 0;
}

const char *data_samples_doubt(const struct data_samples *samples)
{
	if (samples->is_biased)
		return "a filter may have left out all of an object's samples";
	if (!(samples->sources & ~(FROM_PEBS | FROM_IBS)))
		return samples->process_count < SAMPLES_TO_SHOW_COLD
			       ? "that takes " TEXT_OF(
					 SAMPLES_TO_SHOW_COLD) " samples of the program"
			       : NULL;
	if (samples->sources != FROM_ALL_FAULTS || !samples->file_reach || !samples->zero_reach)
		return "that takes every page fault from the program's start, as "
		       "'wick record --data -- COMMAND' without -F records";
	if (samples->is_excerpt)
		return "a time range or a filter may have left out a page's only fault";
	if (samples->has_unseen)
		return "pages came in without a fault that could be sampled, as with mlockall()";
	return samples->has_losses ? "some page faults were lost" : NULL;
}

struct touch {
	uint64_t address;
	uint64_t sum; /* of the counts before it */
};

struct summary {
	const struct data_samples *samples;
	VEC(uint64_t) addresses;
	VEC(struct touch) touches; /* the same addresses, and one that is past them all */
	struct data_objects touched, all;
	struct data_profile *unordered;
	struct data_profile *maybe_used; /* only a set of keys */
};

static void summary_drop(struct summary *summary)
{
	vec_free(&summary->addresses);
	vec_free(&summary->touches);
	data_objects_drop(&summary->touched);
	data_objects_drop(&summary->all);
	data_profile_free(summary->unordered);
	data_profile_free(summary->maybe_used);
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int sort_touches(struct summary *summary)
{
	const struct map *counts = &summary->samples->counts;
	if (vec_reserve(&summary->addresses, counts->count) < 0 ||
	    vec_reserve(&summary->touches, counts->count + 1) < 0)
		return -ENOMEM;
	map_each(slot, counts)
		summary->addresses.items[summary->addresses.count++] = slot->key;
	vec_sort(&summary->addresses, compare_addresses);
	uint64_t sum = 0;
	vec_each(address, &summary->addresses) {
		summary->touches.items[summary->touches.count++] = (struct touch){ *address, sum };
		sum += map_get(counts, *address) - 1;
	}
	return vec_push(&summary->touches, (struct touch){ UINT64_MAX, sum });
}

static const struct touch *touch_from(const struct summary *summary, uint64_t address)
{
	return &summary->touches
			.items[vec_count_while(&summary->touches, touch, touch->address < address)];
}

static struct data_key key_of(const struct data_object *object)
{
	return (struct data_key){ data_object_is_literal(object) ? NULL : object->system_name,
				  object->hash };
}

/* Statics of one name, and equal literals, are one record. A name it cannot hold is left out. */
static int add_record(struct summary *summary, const struct data_object *object)
{
	uint64_t count = touch_from(summary, object->address + object->size)->sum -
			 touch_from(summary, object->address)->sum;
	int rc =
		count ? data_profile_sum(summary->unordered, key_of(object), count, NULL) : -EINVAL;
	if (rc >= 0 && object->file[0])
		rc = data_profile_locate(summary->unordered, rc, object->file, object->line, NULL);
	return rc == -ENOMEM ? rc : 0;
}

static int compare_hottest_first(const void *left, const void *right)
{
	const struct data_record *a = left, *b = right;
	return COMPARE(b->count, a->count) ?: COMPARE(a->id, b->id);
}

static int add_records(struct summary *summary, struct data_profile *out, struct wick_error *err)
{
	vec_each(object, &summary->touched.list)
		if (add_record(summary, object) < 0)
			return error_no_memory(err);
	vec_sort(&summary->unordered->records,
		 compare_hottest_first); /* its indexes are now void */
	return data_profile_merge(out, summary->unordered, err);
}

/*
 * A fault maps its page, and perhaps others of the same segment, and no later access to those is
 * seen. So an object is unused only if no fault came within reach of it.
 */
static bool is_out_of_reach(const struct summary *summary, const struct data_object *object)
{
	const struct data_samples *samples = summary->samples;
	const struct elf_segment *segment = elf_segment_at(&samples->program->elf, object->address);
	if (!segment || !segment->align)
		return false;
	uint64_t start = segment->extent.vaddr, zeros = start + segment->extent.size;
	uint64_t end = start + segment->memory_size;
	/* The zeros begin in the file's last page, which the loader writes to. */
	uint64_t first_zero_page = roundup(zeros, segment->align);
	bool is_in_zeros = object->address >= first_zero_page;
	uint64_t low = object->address, high = low + object->size;
	if (end > zeros && !is_in_zeros && high > (zeros & -segment->align))
		return false;
	uint64_t reach = is_in_zeros ? samples->zero_reach : samples->file_reach;
	/* The kernel joins the zeros to anonymous memory above, and one huge page can cover both.
	 */
	if (is_in_zeros && reach > LARGEST_PAGE && end - MIN(end, high) < reach)
		return false;
	low -= MIN(reach, low - (is_in_zeros ? first_zero_page : start));
	high += MIN(reach, end - MIN(end, high));
	return touch_from(summary, low)->address >= high;
}

static bool is_unused(const struct summary *summary, const struct data_object *object)
{
	unsigned sources = summary->samples->sources;
	if (sources == FROM_ALL_FAULTS)
		return is_out_of_reach(summary, object);
	/* PEBS sees no stores. */
	return !(object->is_writable && sources & FROM_PEBS) &&
	       touch_from(summary, object->address)->address >= object->address + object->size;
}

static int compare_keys(const void *left, const void *right)
{
	const struct data_object *a = left, *b = right;
	return strcmp(a->system_name, b->system_name) ?: COMPARE(a->hash, b->hash);
}

/* The compiler goes by name, so a name is cold only if all that bear it are. */
static int add_cold(struct summary *summary, struct data_profile *out)
{
	vec_sort(&summary->all.list, compare_keys);
	vec_each(object, &summary->all.list)
		if (!is_unused(summary, object) &&
		    data_profile_sum(summary->maybe_used, key_of(object), 0, NULL) == -ENOMEM)
			return -ENOMEM;
	vec_each(object, &summary->all.list)
		if (!data_profile_find(summary->maybe_used, key_of(object)) &&
		    is_unused(summary, object) &&
		    data_profile_add_cold(out, key_of(object), NULL) == -ENOMEM)
			return -ENOMEM;
	return 0;
}

int data_samples_summarize(const struct data_samples *samples, struct data_profile *out,
			   struct wick_error *err)
{
	const struct program *program = samples->program;
	if (!samples->sources)
		return error_set(err, -ENODATA,
				 "the profiles have no data addresses: record with --data");
	if (!samples->counts.count)
		return program_not_sampled(program, samples->saw_other_build, err);
	AUTO(summary)
	struct summary summary = { samples, .unordered = data_profile_new(),
				   .maybe_used = data_profile_new() };
	if (!summary.unordered || !summary.maybe_used || sort_touches(&summary) < 0)
		return error_no_memory(err);

	struct symbol_query touched = program_query(program), all = touched;
	touched.addresses = summary.addresses.items;
	touched.address_count = summary.addresses.count;
	symbolizer_find_objects(program->symbolizer, &touched, &summary.touched);
	if (!touched.is_unreadable && !data_samples_doubt(samples))
		symbolizer_find_objects(program->symbolizer, &all, &summary.all);
	if (touched.is_unreadable || all.is_unreadable)
		return error_set(err, -ENOEXEC, "cannot read the variables of %s", program->path);
	return add_records(&summary, out, err) ?: profile_error(err, add_cold(&summary, out));
}
