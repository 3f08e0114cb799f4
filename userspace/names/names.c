#include "userspace/names/names.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "base/vec.h"
#include "symbolizer/identity.h"

#define HAS_ALL                                                                                    \
	(WICK_HAS_FUNCTIONS | WICK_HAS_FILENAMES | WICK_HAS_LINE_NUMBERS | WICK_HAS_INLINE_FRAMES)

struct place {
	uint64_t address;
	uint32_t file; /* an index into the files */
	wick_id location;
};

struct naming {
	struct wick_profile *profile;
	VEC(struct place) places; /* by file, then by address */
	uint64_t *addresses;	  /* of the places */
	float *shares;
	struct symbol_query *queries;
};

static void naming_drop(struct naming *naming)
{
	vec_free(&naming->places);
	free(naming->addresses);
	free(naming->shares);
	free(naming->queries);
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	return COMPARE(a->file, b->file) ?: COMPARE(a->address, b->address);
}

bool names_are_copies(int fd, int other_fd)
{
	struct identity a, b;
	return identity_read(&a, fd, "") == 0 && identity_read(&b, other_fd, "") == 0 &&
	       a.size == b.size && a.modified_ns == b.modified_ns && a.contents == b.contents;
}

static int make_queries(struct naming *naming, const struct mapped_file *files, size_t file_count)
{
	struct wick_view view = wick_profile_view(naming->profile);
	AUTO(heap) uint32_t *file_numbers = calloc(view.mapping_count, sizeof(*file_numbers));
	naming->queries = calloc(file_count + 1, sizeof(*naming->queries));
	naming->addresses = calloc(view.location_count, sizeof(*naming->addresses));
	if (!file_numbers || !naming->queries || !naming->addresses)
		return -ENOMEM;
	for (size_t i = 0; i < file_count; i++) {
		const struct mapped_file *file = &files[i];
		naming->queries[i] =
			(struct symbol_query){ file->fd, file->root_fd, file->path,
					       wick_text(naming->profile,
							 view.mappings[file->mapping].build_id) };
		/*
		 * Files of one path and layout share a mapping. Without a build id they may be
		 * different programs, and then none of them may name it.
		 */
		uint32_t *number = &file_numbers[file->mapping];
		struct symbol_query *chosen = *number ? &naming->queries[*number - 1] : NULL;
		if (!chosen || (chosen->build_id[0] && chosen->fd < 0))
			*number = i + 1;
		else if (!chosen->build_id[0] && !names_are_copies(chosen->fd, file->fd))
			chosen->fd = -1;
	}
	for (size_t id = 1; id < view.location_count; id++) {
		uint32_t number = file_numbers[view.locations[id].mapping];
		struct place place = { view.locations[id].address, number - 1, id };
		if (number && vec_push(&naming->places, place) < 0)
			return -ENOMEM;
	}
	vec_sort(&naming->places, compare_places);
	for (size_t i = 0; i < naming->places.count; i++) {
		struct symbol_query *query = &naming->queries[naming->places.items[i].file];
		naming->addresses[i] = naming->places.items[i].address;
		if (!query->address_count++)
			query->addresses = &naming->addresses[i];
	}
	return 0;
}

/* A sample counts for the innermost of its frames that is to be named. */
static int add_shares(struct naming *naming, size_t file_count)
{
	struct wick_view view = wick_profile_view(naming->profile);
	AUTO(heap) uint32_t *samples = calloc(view.stack_count, sizeof(*samples));
	AUTO(heap) uint32_t *place_numbers = calloc(view.location_count, sizeof(*place_numbers));
	naming->shares = calloc(view.location_count, sizeof(*naming->shares));
	if (!samples || !place_numbers || !naming->shares)
		return -ENOMEM;
	for (size_t i = 0; i < naming->places.count; i++)
		place_numbers[naming->places.items[i].location] = i + 1;
	for (size_t i = 0; i < view.sample_count; i++)
		samples[view.samples[i].stack]++;
	for (size_t stack = view.stack_count; --stack;) {
		uint32_t number = samples[stack] ? place_numbers[view.stacks[stack].item] : 0;
		if (number)
			naming->shares[number - 1] +=
				(float)samples[stack] / (float)view.sample_count;
		else if (samples[stack])
			samples[view.stacks[stack].parent] += samples[stack];
	}
	for (struct symbol_query *query = naming->queries; query < naming->queries + file_count;
	     query++)
		if (query->address_count)
			query->shares = naming->shares + (query->addresses - naming->addresses);
	return 0;
}

/* A frame without a name takes the one that the location has, or else one from its address. */
static struct wick_function unnamed_function(struct wick_profile *profile, wick_id location_id)
{
	struct wick_view view = wick_profile_view(profile);
	const struct wick_location *location = &view.locations[location_id];
	wick_id line = location->line;
	while (view.lines[line].caller)
		line = view.lines[line].caller;
	if (line)
		return view.functions[view.lines[line].function];
	char text[NAME_MAX + 32];
	snprintf(text, sizeof(text), "%.*s+0x%" PRIx64, NAME_MAX,
		 text_base_name(wick_text(profile, view.mappings[location->mapping].file)),
		 location->address);
	wick_id name = wick_string(profile, text);
	return (struct wick_function){ name, name };
}

static wick_id add_line(struct wick_profile *profile, wick_id location,
			const struct symbol_frame *frame, wick_id caller)
{
	struct wick_function function;
	if (frame->name[0]) {
		function.name = wick_string(profile, frame->name);
		function.system_name = frame->system_name == frame->name
					       ? function.name
					       : wick_string(profile, frame->system_name);
	} else {
		function = unnamed_function(profile, location);
	}
	function.file = wick_string(profile, frame->file);
	function.start_line = (int32_t)MIN(frame->start_line, INT32_MAX);
	return wick_line_add(profile, &(struct wick_line){ wick_function_add(profile, &function),
							   MIN(frame->line, INT32_MAX),
							   MIN(frame->column, INT32_MAX), caller });
}

static int name_location(void *context, size_t query, size_t index,
			 const struct symbol_frame *frames, size_t count)
{
	struct naming *naming = context;
	struct wick_profile *profile = naming->profile;
	size_t first = naming->queries[query].addresses - naming->addresses;
	wick_id location = naming->places.items[first + index].location, line = 0;
	/* What a recorded profile has gives way only to something as good. */
	if (!count || !frames[0].file[0]) {
		struct wick_view view = wick_profile_view(profile);
		const struct wick_line *old = &view.lines[view.locations[location].line];
		if (old->function && (!count || view.functions[old->function].file))
			return 0;
	}
	if (!count)
		line = add_line(profile, location, &(struct symbol_frame){ "", "", "" }, 0);
	while (count--)
		line = add_line(profile, location, &frames[count], line);
	return wick_location_set_line(profile, location, line);
}

int names_fill(struct symbolizer *symbolizer, struct wick_profile *profile,
	       const struct mapped_file *files, size_t file_count, int64_t deadline_ns,
	       struct wick_error *err)
{
	AUTO(naming) struct naming naming = { profile };
	int rc = make_queries(&naming, files, file_count)
			 ?: (deadline_ns == SYMBOLIZER_NO_DEADLINE ? 0 : add_shares(&naming, file_count))
			 ?: symbolizer_resolve(symbolizer, naming.queries, file_count, deadline_ns,
					       name_location, &naming);
	/* With any flag set pprof leaves a mapping alone, so a stripped file gets none. */
	for (size_t i = 0; rc == 0 && i < file_count; i++) {
		const struct symbol_query *query = &naming.queries[i];
		if (query->has_lines || query->has_symbol_table)
			rc = wick_mapping_set_flags(profile, files[i].mapping,
						    query->has_lines ? HAS_ALL
								     : WICK_HAS_FUNCTIONS);
	}
	return rc < 0 ? error_sys(err, rc, "name the profile's frames") : 0;
}

/* In other tools' profiles an address is the process's own, and would get a wrong name. */
static bool has_file_addresses(const struct wick_profile *profile)
{
	return wick_fact_text(profile, "version");
}

int names_fill_recorded(struct symbolizer *symbolizer, struct wick_profile *profile,
			struct wick_error *err)
{
	if (!has_file_addresses(profile)) {
		log_warning("only profiles that wick recorded can be symbolized");
		return 0;
	}
	AUTO(vec) VEC(struct mapped_file) files = { 0 };
	struct wick_view view = wick_profile_view(profile);
	for (size_t id = 1; id < view.mapping_count; id++) {
		const struct wick_mapping *mapping = &view.mappings[id];
		const char *path = wick_text(profile, mapping->file);
		if (!mapping->build_id || mapping->flags & WICK_HAS_LINE_NUMBERS ||
		    (path[0] == '[' && strcmp(path, "[vdso]") != 0))
			continue;
		if (vec_push(&files, (struct mapped_file){ id, -1, AT_FDCWD, path }) < 0)
			return error_no_memory(err);
	}
	return names_fill(symbolizer, profile, files.items, files.count, SYMBOLIZER_NO_DEADLINE,
			  err);
}
