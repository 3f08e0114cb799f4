/* What the viewer parses itself: summaries, keys from a terminal, and Host headers. */
#include "userspace/http/address.h"
#include "userspace/ui/tally.h"
#include "userspace/ui/terminal.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void chart_summary(struct reader input)
{
	struct wick_error err;
	AUTO(summary) struct summary summary = { 0 };
	AUTO(tally)
	struct tally tally = { "cpu", "comm", .buckets = buckets_of((struct span){ 1, 1000 }, 7, 3),
			       .err = &err };
	const struct query query = { .where = { &(const char *){ "comm!=a" }, 1 } };
	if (summary_init(&summary) < 0 || summary_decode(&summary, input) < 0 ||
	    label_filter_compile(&query, &tally.filter, &err) < 0 || tally_start(&tally) < 0)
		return;
	vec_each(window, &summary.windows)
		window->is_wanted = true;
	AUTO(vec) byte_list encoded = { 0 };
	AUTO(summary) struct summary copy = { 0 };
	if (summary_encode(&summary, &encoded) < 0 || summary_init(&copy) < 0 ||
	    summary_decode(&copy, reader_of(encoded.items, encoded.count)) < 0 ||
	    copy.rows.count != summary.rows.count || tally_add_summary(&tally, &summary) < 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	chart_summary(reader_of(data, size));
	for (size_t at = 0, used; at < size; at += used) {
		terminal_decode_key((const char *)data + at, size - at, &used);
		if (!used || used > size - at)
			abort();
	}
	AUTO(heap) char *host = strndup(size ? (const char *)data : "", size);
	address_names_loopback(host);
	return 0;
}
