#include "userspace/names/data_names.h"

#include <inttypes.h>

#include "base/text.h"
#include "symbolizer/objects.h"
#include "userspace/profile/model.h"

enum {
	MAX_NESTING = 64 /* how far back an enclosing object is looked for */
};

/* The samples of one file. */
struct naming {
	struct wick_profile *profile;
	struct wick_mapping mapping;
	VEC(uint64_t) addresses;
	struct data_objects objects;
};

static void naming_drop(struct naming *naming)
{
	vec_free(&naming->addresses);
	data_objects_drop(&naming->objects);
}

static wick_id add_text(struct wick_profile *profile, wick_id labels, const char *key,
			const char *text)
{
	return wick_labels_add_text(profile, labels, wick_string(profile, key),
				    wick_string(profile, text));
}

wick_id data_labels_of_kind(struct wick_profile *profile, wick_id labels, const char *kind)
{
	char symbol[16];
	snprintf(symbol, sizeof(symbol), "[%s]", kind);
	return add_text(profile, add_text(profile, labels, DATA_KEY_KIND, kind), DATA_KEY_SYMBOL,
			symbol);
}

static const struct data_object *object_at(const struct data_objects *objects, uint64_t address)
{
	size_t count = vec_count_while(&objects->list, object, object->address <= address);
	for (size_t i = count; i-- && count - i <= MAX_NESTING;)
		if (address - objects->list.items[i].address < objects->list.items[i].size)
			return &objects->list.items[i];
	return NULL;
}

static wick_id add_labels(const struct naming *naming, wick_id labels, uint64_t address)
{
	struct wick_profile *profile = naming->profile;
	const struct data_object *object = object_at(&naming->objects, address);
	bool is_literal = object && data_object_is_literal(object);
	const char *file = text_base_name(wick_text(profile, naming->mapping.file));
	char text[PATH_MAX + 16];
	if (is_literal)
		snprintf(text, sizeof(text), "literal:0x%016" PRIx64, object->hash);
	else if (!object)
		snprintf(text, sizeof(text), file[0] == '[' ? "%s" : "[%s]", file);
	labels = add_text(profile, labels, DATA_KEY_KIND,
			  is_literal ? "literal"
			  : object   ? "global"
				     : "other");
	labels = add_text(profile, labels, DATA_KEY_SYMBOL,
			  object && !is_literal ? object->name : text);
	if (object && object->file[0]) {
		snprintf(text, sizeof(text), "%s:%" PRIu32, object->file, object->line);
		labels = add_text(profile, labels, DATA_KEY_SOURCE, text);
	}
	labels = wick_labels_add_text(profile, labels, wick_string(profile, DATA_KEY_BUILD_ID),
				      naming->mapping.build_id);
	return wick_labels_add_number(profile, labels, wick_string(profile, DATA_KEY_ADDRESS),
				      (int64_t)address, 0);
}

/* Without a build id, files that share a mapping may be different programs. */
static struct symbol_query query_of(const struct naming *naming, wick_id mapping,
				    const struct mapped_file *files, size_t file_count)
{
	struct symbol_query query = {
		.fd = -1, .build_id = wick_text(naming->profile, naming->mapping.build_id)
	};
	for (const struct mapped_file *file = files; file < files + file_count; file++) {
		if (file->mapping != mapping || (query.fd >= 0 && query.build_id[0]))
			continue;
		if (query.path && !query.build_id[0] && !names_are_copies(query.fd, file->fd))
			return (struct symbol_query){ 0 };
		query.fd = file->fd;
		query.root_fd = file->root_fd;
		query.path = file->path;
	}
	return query;
}

static int name_file(struct symbolizer *symbolizer, struct wick_profile *profile,
		     const struct mapped_file *files, size_t file_count,
		     const struct data_touch *first, const struct data_touch *end)
{
	AUTO(naming) struct naming naming = { profile, profile->mappings.items[first->mapping] };
	for (const struct data_touch *touch = first; touch < end; touch++)
		if ((touch == first || touch->address != touch[-1].address) &&
		    vec_push(&naming.addresses, touch->address) < 0)
			return -ENOMEM;
	struct symbol_query query = query_of(&naming, first->mapping, files, file_count);
	query.addresses = naming.addresses.items;
	query.address_count = naming.addresses.count;
	if (query.path)
		symbolizer_find_objects(symbolizer, &query, &naming.objects);
	for (const struct data_touch *touch = first; touch < end; touch++) {
		struct wick_sample *sample = &profile->samples.items[touch->sample];
		wick_id labels = add_labels(&naming, sample->labels, touch->address);
		if (labels < 0)
			return labels;
		sample->labels = labels;
	}
	return 0;
}

static int compare_touches(const void *left, const void *right)
{
	const struct data_touch *a = left, *b = right;
	return COMPARE(a->mapping, b->mapping) ?: COMPARE(a->address, b->address);
}

int data_names_fill(struct symbolizer *symbolizer, struct wick_profile *profile,
		    const struct mapped_file *files, size_t file_count, data_touch_list *touches,
		    struct wick_error *err)
{
	vec_sort(touches, compare_touches);
	int rc = 0;
	for (size_t first = 0, end = 0; rc == 0 && first < touches->count; first = end) {
		while (end < touches->count &&
		       touches->items[end].mapping == touches->items[first].mapping)
			end++;
		rc = name_file(symbolizer, profile, files, file_count, touches->items + first,
			       touches->items + end);
	}
	if (touches->count)
		profile_samples_changed(profile);
	return rc < 0 ? error_sys(err, rc, "name the profile's data") : 0;
}
