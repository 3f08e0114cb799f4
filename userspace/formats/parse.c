/* Telling the input formats apart, and what their parsers share. */
#include <ctype.h>

#include "base/file.h"
#include "userspace/formats/parsers.h"

#define MAX_LINE_BYTES (16 * MIB)

bool line_reader_next(struct line_reader *lines)
{
	static char none[1];
	lines->line = none;
	while (!lines->status && reader_left(&lines->input)) {
		size_t size = reader_left(&lines->input);
		const char *start = (const char *)lines->input.data + lines->input.pos;
		const char *end = start, *limit = start + size;
		while (end < limit && *end != '\n' && *end != '\r')
			end++;
		size_t ending = limit - end >= 2 && !memcmp(end, "\r\n", 2) ? 2 : end < limit;
		reader_take(&lines->input, end - start + ending);
		lines->number++;
		while (start < end && isspace((unsigned char)*start))
			start++;
		while (start < end && isspace((unsigned char)end[-1]))
			end--;
		if (start == end)
			continue;
		size = end - start;
		lines->status =
			size > MAX_LINE_BYTES ? -EFBIG : vec_reserve(&lines->buffer, size + 1);
		if (lines->status)
			break;
		lines->line = lines->buffer.items;
		*(char *)mempcpy(lines->line, start, size) = '\0';
		return true;
	}
	return false;
}

int line_reader_reject(const struct line_reader *lines, const char *wanted, struct wick_error *err)
{
	return error_set(err, -EBADMSG, "line %zu is not %s: '%.80s'", lines->number, wanted,
			 lines->line);
}

int line_reader_finish(const struct line_reader *lines, int rc, struct wick_error *err)
{
	if (lines->status == -EFBIG)
		return error_set(err, -EFBIG, "line %zu is longer than %zu MiB", lines->number,
				 MAX_LINE_BYTES / MIB);
	return lines->status ? error_no_memory(err) : rc;
}

int parser_add_sample(struct wick_profile *profile, tree_path *last_stack, id_list *locations,
		      struct wick_sample *sample, const int64_t *values, struct wick_error *err)
{
	if (locations) {
		if (locations->count > WICK_MAX_STACK_DEPTH)
			return error_set(err, -EFBIG, "a stack is deeper than %d frames",
					 WICK_MAX_STACK_DEPTH);
		id_list_reverse(locations);
		sample->stack = tree_push_path(&profile->stacks, last_stack, locations->items,
					       locations->count);
	}
	if (MAX(profile->samples.count, profile->locations.count) > MAX_RECORDS ||
	    profile->stacks.count + profile->label_sets.count + profile->labels.count >
		    MAX_TREE_NODES)
		return error_set(err, -EFBIG,
				 "the profile has more than %zu samples or locations, or %zu "
				 "distinct frames and labels",
				 MAX_RECORDS, MAX_TREE_NODES);
	if (sample->stack < 0 || sample->labels < 0 ||
	    profile_append_sample(profile, *sample, values) < 0)
		return error_no_memory(err);
	return 0;
}

/* Protobuf's tags and small numbers are control characters that text never has. */
static bool is_text(struct reader input)
{
	for (size_t i = 0; i < MIN(input.size, 256); i++)
		if (input.data[i] < '\t' || (input.data[i] >= 0x10 && input.data[i] <= 0x1a))
			return false;
	return true;
}

static bool skip_prefix(struct reader *input, const char *prefix)
{
	size_t size = strlen(prefix);
	return input->size >= size && !memcmp(input->data, prefix, size) &&
	       reader_take(input, size);
}

static int parse_expanded(struct reader input, struct wick_profile *profile, struct wick_error *err)
{
	if (!input.size)
		return error_set(err, -EBADMSG, "the input is empty");
	if (skip_prefix(&input, "\xff\xfe") || skip_prefix(&input, "\xfe\xff"))
		return error_set(err, -EBADMSG, "the input is UTF-16 text; save it as UTF-8");
	if (skip_prefix(&input, "PERFILE2"))
		return error_set(err, -EBADMSG,
				 "this is perf.data; convert it to pprof or folded stacks first");
	bool text = skip_prefix(&input, "\xef\xbb\xbf") || is_text(input);
	int rc = (text ? legacy_text_parse : legacy_binary_parse)(input, profile, err);
	return rc == OTHER_FORMAT ? (text ? folded_parse : pprof_parse)(input, profile, err) : rc;
}

static int too_large(struct wick_error *err)
{
	return error_set(err, -EFBIG, "the input is larger than %zu MiB",
			 WICK_MAX_INPUT_BYTES / MIB);
}

int wick_profile_parse(const void *data, size_t size, struct wick_profile **out,
		       struct wick_error *err)
{
	if (size > WICK_MAX_INPUT_BYTES)
		return too_large(err);
	struct reader input = reader_of(data, size);
	AUTO(vec) byte_list expanded = { 0 };
	int rc = expand(input, &expanded, err);
	if (rc < 0)
		return rc;
	if (rc != OTHER_FORMAT)
		input = reader_of(expanded.items, expanded.count);
	AUTO(wick_profile) struct wick_profile *profile = profile_new_empty();
	if (!profile)
		return error_no_memory(err);
	rc = parse_expanded(input, profile, err);
	if (rc < 0)
		return rc;
	*out = MOVE(profile);
	return 0;
}

int wick_profile_read(int fd, struct wick_profile **out, struct wick_error *err)
{
	AUTO(heap) void *data = NULL;
	ssize_t size = file_read_all(fd, WICK_MAX_INPUT_BYTES, &data);
	if (size == -EFBIG)
		return too_large(err);
	return size < 0 ? error_sys(err, (int)size, "read")
			: wick_profile_parse(data, size, out, err);
}
