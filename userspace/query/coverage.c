#include "userspace/query/coverage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define COMMENT_PREFIX "wick.recorded "

static int compare_spans(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->start_ns, ((const struct span *)b)->start_ns);
}

void spans_join(span_list *spans)
{
	vec_sort(spans, compare_spans);
	size_t kept = 0;
	vec_each(span, spans) {
		struct span *last = kept ? &spans->items[kept - 1] : NULL;
		if (last && span->start_ns <= last->end_ns)
			last->end_ns = MAX(last->end_ns, span->end_ns);
		else
			spans->items[kept++] = *span;
	}
	spans->count = kept;
}

struct span span_of_sample(const struct wick_profile *profile, size_t sample, size_t off_cpu)
{
	int64_t end_ns = profile->samples.items[sample].time_ns;
	int64_t length_ns = off_cpu ? profile_values(profile, sample)[off_cpu] : 0;
	int64_t earliest_ns = MAX(profile->header.start_ns, 0);
	if (length_ns <= 0 || end_ns <= earliest_ns)
		return (struct span){ end_ns, end_ns };
	return (struct span){ MAX(end_ns - length_ns, earliest_ns), end_ns };
}

static int64_t spans_length(const span_list *spans)
{
	int64_t sum = 0;
	vec_each(span, spans)
		sum += span->end_ns - span->start_ns;
	return sum;
}

int coverage_save(struct wick_profile *profile, const span_list *spans)
{
	if (!spans->count || !profile->facts.count) /* others' profiles merge as in pprof */
		return 0;
	wick_profile_set_time(profile, spans->items[0].start_ns, spans_length(spans));
	for (size_t i = 0; spans->count > 1 && i < spans->count; i++) {
		char comment[64];
		snprintf(comment, sizeof(comment), COMMENT_PREFIX "%" PRId64 " %" PRId64,
			 spans->items[i].start_ns, spans->items[i].end_ns);
		if (wick_comment_add(profile, comment) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool parse_comment(const char *text, struct span *span)
{
	if (!text_starts_with(text, COMMENT_PREFIX))
		return false;
	char *end;
	span->start_ns = strtoll(text + strlen(COMMENT_PREFIX), &end, 10);
	span->end_ns = strtoll(end, &end, 10);
	return !*end && span->start_ns > 0 && span->end_ns >= span->start_ns;
}

int coverage_take(struct wick_profile *profile, span_list *spans)
{
	size_t kept = spans->count = 0;
	if (vec_reserve(spans, profile->comments.count) < 0)
		return -ENOMEM;
	vec_each(comment, &profile->comments) {
		struct span span;
		if (parse_comment(profile_text(profile, *comment), &span))
			spans->items[spans->count++] = span;
		else
			profile->comments.items[kept++] = *comment;
	}
	profile->comments.count = kept;
	spans_join(spans);
	struct wick_header *header = &profile->header;
	/* They differ once another tool has merged more into the file. */
	if (spans->count && spans->items[0].start_ns == header->start_ns &&
	    spans_length(spans) == header->duration_ns)
		header->duration_ns = spans->items[spans->count - 1].end_ns - header->start_ns;
	else
		spans->count = 0;
	return 0;
}
