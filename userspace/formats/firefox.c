/* Version 55 of the Firefox Profiler's processed format, which every later front end upgrades. */
#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "userspace/formats/firefox_tables.h"
#include "userspace/formats/threads.h"
#include "userspace/formats/timelines.h"

#define NO_TYPE SIZE_MAX

struct entry {
	double time_ms, weight;
	wick_id stack, name; /* the name is a marker's */
	int64_t cpu_us;
};

struct firefox {
	struct json_stream json;
	const struct wick_profile *profile;
	struct weighing weighing;
	size_t cpu_type, events_type;
	int64_t start_ns, end_ns; /* the end is 0 if no sample has a time */
	double interval_ms;
	wick_id *library_of;
	VEC(struct entry) samples, markers; /* of the current thread */
};

static void firefox_drop(struct firefox *writer)
{
	free(writer->library_of);
	vec_free(&writer->samples);
	vec_free(&writer->markers);
}

static bool is_type(const struct wick_profile *profile, struct wick_value_type type,
		    const char *name, const char *unit)
{
	return (!name || !strcmp(profile_text(profile, type.type), name)) &&
	       !strcmp(profile_text(profile, type.unit), unit);
}

static size_t find_type(const struct wick_profile *profile, const char *name, const char *unit)
{
	vec_each(type, &profile->types)
		if (is_type(profile, *type, name, unit))
			return type - profile->types.items;
	return NO_TYPE;
}

static void print_meta(struct firefox *writer)
{
	static const char *const categories[CATEGORY_COUNT][2] = {
		[CATEGORY_OTHER] = { "Other", "grey" },
		[CATEGORY_NATIVE] = { "Native", "blue" },
		[CATEGORY_KERNEL] = { "Kernel", "orange" },
		[CATEGORY_JAVASCRIPT] = { "JavaScript", "yellow" },
		[CATEGORY_RUNTIME] = { "Language runtime", "green" },
		[CATEGORY_PROBE] = { "Probe", "purple" },
	};
	struct json_stream *json = &writer->json;
	json_stream_raw(
		json,
		"{\"meta\":{\"preprocessedProfileVersion\":55,\"version\":24,"
		"\"interval\":%g,\"startTime\":%.3f,\"processType\":0,\"symbolicated\":true,"
		"\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"
		"\"importedFrom\":\"wick " WICK_VERSION "\",\"product\":",
		writer->interval_ms, (double)writer->start_ns / NS_PER_MS);
	json_stream_text(json, wick_fact_text(writer->profile, "host") ?: "wick");
	/* Otherwise the range is that of the samples, and markers outside it are not shown. */
	if (writer->end_ns)
		json_stream_raw(json, ",\"profilingStartTime\":0,\"profilingEndTime\":%.3f",
				(double)(writer->end_ns - writer->start_ns) / NS_PER_MS +
					writer->interval_ms);
	json_stream_column(json, "categories", i, CATEGORY_COUNT)
		json_stream_raw(json,
				"{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
				categories[i][0], categories[i][1]);
	json_stream_raw(json,
			",\"markerSchema\":[{\"name\":\"Probe\",\"display\":[\"marker-chart\","
			"\"marker-table\",\"timeline-overview\"],\"fields\":[{\"key\":\"hits\","
			"\"label\":\"Hits\",\"format\":\"integer\"}]}],\"sampleUnits\":{\"time\":"
			"\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"\\u00b5s\"}}");
}

/* The first 16 bytes of the build id as a little-endian GUID, and an age of 0. */
static void make_breakpad_id(const char *build_id, char id[34])
{
	static const uint8_t order[16] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	size_t length = strspn(build_id, "0123456789abcdefABCDEF");
	for (size_t i = 0; i < 32; i++) {
		size_t from = 2 * order[i / 2] + i % 2;
		id[i] = from < length ? (char)toupper(build_id[from]) : '0';
	}
	memcpy(id + 32, "0", 2);
}

static int print_libraries(struct firefox *writer)
{
	const struct wick_profile *profile = writer->profile;
	AUTO(map) struct map known = { 0 };
	json_stream_raw(&writer->json, ",\"libs\":[");
	for (size_t id = 1; id < profile->mappings.count; id++) {
		const struct wick_mapping *mapping = &profile->mappings.items[id];
		const char *path = profile_text(profile, mapping->file),
			   *name = text_base_name(path);
		const char *build_id = profile_text(profile, mapping->build_id);
		uint64_t key = (uint64_t)mapping->file << 32 | (uint32_t)mapping->build_id;
		if (!*path || text_starts_with(path, "[runtime:") ||
		    (writer->library_of[id] = (wick_id)map_get(&known, key)))
			continue;
		writer->library_of[id] = (wick_id)known.count + 1;
		if (map_put(&known, key, known.count + 1) < 0)
			return -ENOMEM;
		char breakpad_id[34];
		make_breakpad_id(build_id, breakpad_id);
		json_stream_raw(&writer->json, "%s", known.count > 1 ? "," : "");
		json_stream_value(&writer->json,
				  json_pack("{ss ss ss ss ss ss? sn}", "name", name, "path", path,
					    "debugName", name, "debugPath", path, "breakpadId",
					    breakpad_id, "codeId", *build_id ? build_id : NULL,
					    "arch"));
	}
	json_stream_raw(&writer->json, "]");
	return 0;
}

/* Sort a thread's samples into those of its timeline and the hits of probes. */
static int gather(struct firefox *writer, struct firefox_tables *tables,
		  const struct thread *thread)
{
	const struct wick_profile *profile = writer->profile;
	struct weighing weighing = writer->weighing;
	double factor = weighing.ns / NS_PER_MS ?: weighing.bytes ?: 1;
	int64_t cpu_ns = 0; /* not yet given to a sample */
	writer->samples.count = writer->markers.count = 0;
	for (size_t i = 0; i < thread->sample_count; i++) {
		const struct wick_sample *sample = &profile->samples.items[thread->samples[i]];
		const int64_t *values = profile_values(profile, thread->samples[i]);
		const struct wick_label *probe = wick_labels_find(profile, sample->labels, "probe");
		int64_t hits =
			probe && writer->events_type != NO_TYPE ? values[writer->events_type] : 0;
		bool is_marker = hits && sample->time_ns;
		bool is_sample = values[weighing.type] &&
				 (!is_marker || weighing.type == writer->events_type ||
				  weighing.ns || weighing.bytes);
		if (writer->cpu_type != NO_TYPE)
			cpu_ns = add_saturating(cpu_ns, MAX(values[writer->cpu_type], 0));
		if (!is_marker && !is_sample)
			continue;
		struct entry entry = {
			sample->time_ns > 0
				? (double)(sample->time_ns - writer->start_ns) / NS_PER_MS
				: (double)i * writer->interval_ms,
			(double)values[weighing.type] * factor,
			firefox_stack(tables, sample->stack),
			is_marker ? firefox_string(tables, profile_text(profile, probe->text)) : 0,
			cpu_ns / 1000,
		};
		if (entry.stack < 0 || entry.name < 0 ||
		    (is_sample && vec_push(&writer->samples, entry) < 0))
			return -ENOMEM;
		cpu_ns = is_sample ? cpu_ns % 1000 : cpu_ns;
		entry.weight = (double)hits;
		if (is_marker && vec_push(&writer->markers, entry) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void print_samples(struct firefox *writer)
{
	struct json_stream *json = &writer->json;
	const struct entry *samples = writer->samples.items;
	size_t count = writer->samples.count;
	json_stream_raw(json, ",\"samples\":{\"length\":%zu,\"weightType\":\"%s\"", count,
			writer->weighing.ns	 ? "tracing-ms"
			: writer->weighing.bytes ? "bytes"
						 : "samples");
	json_stream_column(json, "stack", i, count)
		json_stream_index(json, samples[i].stack - 1);
	json_stream_column(json, "time", i, count)
		json_stream_raw(json, "%.3f", samples[i].time_ms);
	json_stream_column(json, "weight", i, count)
		json_stream_raw(json, "%.15g", samples[i].weight);
	if (writer->cpu_type != NO_TYPE) {
		json_stream_column(json, "threadCPUDelta", i, count)
			json_stream_integer(json, samples[i].cpu_us);
	}
	json_stream_raw(json, "}");
}

static void print_markers(struct firefox *writer)
{
	enum {
		PHASE_INSTANT = 0
	};
	struct json_stream *json = &writer->json;
	const struct entry *markers = writer->markers.items;
	size_t count = writer->markers.count;
	json_stream_raw(json, ",\"markers\":{\"length\":%zu", count);
	json_stream_column(json, "name", i, count)
		json_stream_integer(json, markers[i].name);
	json_stream_column(json, "startTime", i, count)
		json_stream_raw(json, "%.3f", markers[i].time_ms);
	json_stream_column(json, "endTime", i, count)
		json_stream_raw(json, "null");
	json_stream_column(json, "phase", i, count)
		json_stream_integer(json, PHASE_INSTANT);
	json_stream_column(json, "category", i, count)
		json_stream_integer(json, CATEGORY_PROBE);
	json_stream_column(json, "data", i, count) {
		json_stream_raw(json, "{\"type\":\"Probe\",\"hits\":%.0f", markers[i].weight);
		if (markers[i].stack)
			json_stream_raw(json, ",\"cause\":{\"time\":%.3f,\"stack\":%d}",
					markers[i].time_ms, markers[i].stack - 1);
		json_stream_raw(json, "}");
	}
	json_stream_raw(json, "}");
}

static int print_thread(struct firefox *writer, const struct thread *thread, size_t position)
{
	AUTO(firefox_tables) struct firefox_tables tables = { writer->profile, writer->library_of };
	if (firefox_tables_init(&tables) < 0 || gather(writer, &tables, thread) < 0)
		return -ENOMEM;
	struct json_stream *json = &writer->json;
	struct thread_names names = thread_names_of(writer->profile, thread);
	int64_t tid = thread->tid ?: thread->pid ?: (int64_t)position + 1;
	json_stream_raw(json, "{\"name\":");
	json_stream_text(json, names.thread);
	json_stream_raw(json, ",\"processName\":");
	json_stream_text(json, names.process);
	json_stream_raw(json,
			",\"pid\":\"%" PRId64 "\",\"tid\":%" PRId64 ",\"isMainThread\":%s,"
			"\"processType\":\"default\",\"processStartupTime\":0,"
			"\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,"
			"\"pausedRanges\":[],\"showMarkersInTimeline\":true",
			thread->pid, tid, tid == thread->pid ? "true" : "false");
	print_samples(writer);
	print_markers(writer);
	firefox_tables_print(&tables, json);
	json_stream_raw(json, "}");
	return 0;
}

int firefox_print(const struct wick_profile *profile, struct weighing weighing, FILE *out)
{
	const struct wick_header *header = &profile->header;
	bool has_interval =
		header->period > 0 && is_type(profile, header->period_type, NULL, "nanoseconds");
	AUTO(threads) struct threads threads = { 0 };
	AUTO(firefox)
	struct firefox writer = { { out },
				  profile,
				  weighing,
				  find_type(profile, "cpu", "nanoseconds"),
				  find_type(profile, "events", "count"),
				  MAX(header->start_ns, 0),
				  0,
				  has_interval ? (double)header->period / NS_PER_MS : 1,
				  calloc(profile->mappings.count, sizeof(wick_id)) };
	vec_each(sample, &profile->samples) {
		if (sample->time_ns > 0 && (!writer.start_ns || sample->time_ns < writer.start_ns))
			writer.start_ns = sample->time_ns;
		writer.end_ns = MAX(writer.end_ns, sample->time_ns);
	}
	if (!writer.library_of || threads_find(&threads, profile, weighing.type) < 0)
		return -ENOMEM;
	/* The front end refuses a profile without a thread. */
	if (!threads.list.count && vec_push(&threads.list, (struct thread){ 0 }) < 0)
		return -ENOMEM;
	print_meta(&writer);
	if (print_libraries(&writer) < 0)
		return -ENOMEM;
	json_stream_column(&writer.json, "threads", i, threads.list.count)
		if (print_thread(&writer, &threads.list.items[i], i) < 0)
			return -ENOMEM;
	json_stream_raw(&writer.json, "}\n");
	return writer.json.has_failed ? -ENOMEM : 0;
}
