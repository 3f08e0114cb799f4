/* Datadog's intake, through its Agent or directly. A request is one service's profile. */
#include <jansson.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "userspace/export/backend.h"

static const char *const renames[][2] = {
	{ "pid", "process_id" },
	{ "comm", "process_name" },
	{ "tid", "thread id" },
	{ "service_name", "service" },
	{ "container", "container_name" },
	{ "image", "image_name" },
	{ "pod", "pod_name" },
	{ "namespace", "kube_namespace" },
	{ "node", "kube_node" },
	{ NULL },
};

static const char *const tag_keys[] = {
	"service",    "env",	  "version",	    "container_id", "container_name",
	"image_name", "pod_name", "kube_namespace", "kube_node",    NULL
};

/* Tags are joined by commas, have no way to quote one, and end at 200 bytes. */
static void add_tag(struct message *tags, const char *key, const char *value)
{
	if (!value || !*value)
		return;
	char tag[202];
	size_t size = MIN((size_t)snprintf(tag, sizeof(tag), "%s:%s", key, value), sizeof(tag) - 2);
	while ((tag[size] & 0xc0) == 0x80)
		size--;
	for (size_t i = 0; i < size; i++)
		if (tag[i] == ',' || (unsigned char)tag[i] < ' ')
			tag[i] = '_';
	message_append(tags, ",", !!tags->bytes.count);
	message_append(tags, tag, size);
}

static json_t *make_tags(const struct series_table *table, uint32_t row)
{
	AUTO(message) struct message tags = { 0 };
	for (const char *const *key = tag_keys; *key; key++)
		add_tag(&tags, *key, series_label(table, row, *key));
	add_tag(&tags, "host", table->host);
	add_tag(&tags, "language", "native");
	add_tag(&tags, "profiler_version", WICK_VERSION);
	struct utsname system;
	char platform[sizeof(system.machine) + 32];
	uname(&system);
	snprintf(platform, sizeof(platform), "%s-unknown-linux-gnu", system.machine);
	add_tag(&tags, "runtime_platform", platform);
	return tags.failed ? NULL : json_stringn((const char *)tags.bytes.items, tags.bytes.count);
}

static json_t *make_time(int64_t time_ns)
{
	struct tm utc;
	char seconds[40];
	time_ns = MAX(time_ns, 0);
	strftime(seconds, sizeof(seconds), "%Y-%m-%dT%H:%M:%S",
		 gmtime_r(&(time_t){ time_ns / NS_PER_SECOND }, &utc));
	return json_sprintf("%s.%09dZ", seconds, (int)(time_ns % NS_PER_SECOND));
}

/* Requests are seen only through samples: count each endpoint's distinct root spans or traces. */
static int count_endpoints(const struct series_table *table, uint32_t first, json_t *counts)
{
	const struct wick_profile *profile = table->profile;
	const struct row *rows = table->rows.items;
	if (first && rows[first - 1].series == rows[first].series)
		return 0; /* they went with the series' first slice */
	AUTO(map) struct map seen = { 0 };
	size_t live = kinds_find(profile, COLUMN_INUSE_SPACE);
	for (size_t i = first; i < table->rows.count && rows[i].series == rows[first].series; i++) {
		const struct wick_label *endpoint =
			wick_labels_find(profile, rows[i].labels, WICK_KEY_ENDPOINT);
		/* A block outlives the request that allocated it. */
		if (!endpoint || !endpoint->text ||
		    (live && profile_values(profile, rows[i].sample)[live]))
			continue;
		const struct wick_label *span =
			wick_labels_find(profile, rows[i].labels, WICK_KEY_ROOT_SPAN)
				?: wick_labels_find(profile, rows[i].labels, "trace_id");
		uint64_t key =
			span ? (uint64_t)endpoint->text << 32 | (span - profile->labels.items) : 0;
		if (!span || map_get(&seen, key))
			continue;
		const char *name = profile_text(profile, endpoint->text);
		json_t *count = json_integer(json_integer_value(json_object_get(counts, name)) + 1);
		if (json_object_set_new(counts, name, count) < 0 || map_put(&seen, key, 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

static char *make_event(const struct series_table *table, uint32_t row)
{
	const struct wick_header *header = &table->profile->header;
	json_auto_t *counts = json_object();
	if (!counts || count_endpoints(table, row, counts) < 0)
		return NULL;
	json_auto_t *event =
		json_pack("{s:[s], s:o, s:o, s:o, s:s, s:s, s:O?, s:{}, s:{}}", "attachments",
			  "profile.pprof", "tags_profiler", make_tags(table, row), "start",
			  make_time(header->start_ns), "end",
			  make_time(add_saturating(header->start_ns, header->duration_ns)),
			  "family", "native", "version", "4", "endpoint_counts",
			  json_object_size(counts) ? counts : NULL, "internal", "info");
	return event ? json_dumps(event, JSON_COMPACT) : NULL;
}

static int rename_types(struct wick_profile *slice)
{
	for (size_t i = 0; i < slice->types.count; i++) {
		const struct column_spec *spec = column_spec_at(slice, i);
		if (spec &&
		    (slice->types.items[i].type = wick_string(slice, spec->datadog_type)) < 0)
			return -ENOMEM;
	}
	wick_id cpu = wick_string(slice, "cpu"), samples = wick_string(slice, "samples");
	wick_id cpu_time = wick_string(slice, "cpu-time"),
		cpu_samples = wick_string(slice, "cpu-samples");
	if (cpu < 0 || samples < 0 || cpu_time < 0 || cpu_samples < 0)
		return -ENOMEM;
	if (slice->header.period_type.type != cpu)
		return 0;
	slice->header.period_type.type = cpu_time;
	slice->header.default_sample_type = 0;
	vec_each(type, &slice->types)
		type->type = type->type == cpu	     ? cpu_time
			     : type->type == samples ? cpu_samples
						     : type->type;
	return 0;
}

static int encode(const struct series_table *table, struct allowance *left, struct request *request)
{
	const char *container = series_label(table, left->rows.from, "container_id");
	if (container && !container[strspn(container, "0123456789abcdef-")])
		snprintf(request->header, sizeof(request->header), "Datadog-Container-ID: %.64s",
			 container);
	request->event = make_event(table, left->rows.from);
	request->body_name = "profile.pprof";
	AUTO(wick_profile) struct wick_profile *slice = series_slice(table, left);
	void *pprof;
	size_t size;
	if (!request->event || !slice || rename_types(slice) < 0 ||
	    wick_pprof_encode(slice, &(struct wick_write_options){ WICK_ZSTD }, &pprof, &size,
			      NULL) < 0)
		return -ENOMEM;
	request->body.bytes = (byte_list){ pprof, size, size };
	return 0;
}

static const struct series_style style = {
	.window = { .labels = { .renames = renames, .takes_all = true }, .keeps_times = true },
	.keys = tag_keys,
	.slices_keep_series_labels = true,
	.mixes_kinds = true,
};

const struct backend datadog_backend = {
	.name = "datadog",
	.route = "/profiling/v1/input",
	.route_with_key = "/api/v2/profile",
	.key_header = "DD-API-KEY",
	.headers = (const char *const[]){ "DD-EVP-ORIGIN: wick",
					  "DD-EVP-ORIGIN-VERSION: " WICK_VERSION, NULL },
	.parallel = MAX_PARALLEL,
	.style = &style,
	.encode = encode,
	.judge = reply_judge_http,
};
