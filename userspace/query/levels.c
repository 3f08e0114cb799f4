#include "userspace/query/levels.h"

#include "userspace/profile/import.h"

static struct latest *latest_of(struct levels *levels, const char *name)
{
	uint64_t host = hash_bytes(name, strlen(name));
	vec_each(latest, &levels->by_host)
		if (latest->host == host)
			return latest;
	return vec_push(&levels->by_host, (struct latest){ host, INT64_MIN }) < 0
		       ? NULL
		       : &levels->by_host.items[levels->by_host.count - 1];
}

static struct wick_profile *copy_levels(const struct wick_profile *window)
{
	AUTO(wick_profile) struct wick_profile *copy = wick_profile_new_like(window);
	AUTO(importer) struct importer importer = { .into = copy, .from = window };
	uint32_t levels = kinds_find_levels(window);
	for (size_t i = 0; copy && i < window->samples.count; i++) {
		struct wick_sample sample = window->samples.items[i];
		int64_t values[EVENT_COLUMNS + COLUMN_COUNT];
		for (size_t type = 0; type < window->types.count; type++)
			values[type] = levels >> type & 1 ? profile_values(window, i)[type] : 0;
		if (!values_are_zero(values, window->types.count) &&
		    wick_sample_add(copy, import_stack(&importer, sample.stack),
				    import_label_set(&importer, sample.labels), sample.time_ns,
				    values) < 0)
			return NULL;
	}
	return copy && wick_fact_set(copy, "version", wick_fact_text(window, "version")) == 0
		       ? MOVE(copy)
		       : NULL;
}

int levels_take(struct levels *levels, struct wick_profile *profile, int64_t end_ns)
{
	if (!kinds_find_levels(profile))
		return 0;
	struct latest *latest = latest_of(levels, wick_fact_text(profile, "host") ?: "");
	if (!latest)
		return -ENOMEM;
	if (end_ns >= latest->end_ns) {
		latest->end_ns = end_ns;
		wick_profile_free(latest->profile);
		if (!(latest->profile = copy_levels(profile)))
			return -ENOMEM;
	}
	kinds_clear_levels(profile);
	return 0;
}

void levels_drop(struct levels *levels)
{
	vec_each(latest, &levels->by_host)
		wick_profile_free(latest->profile);
	vec_free(&levels->by_host);
}
