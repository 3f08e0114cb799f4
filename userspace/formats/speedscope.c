/* speedscope's own format, with a profile for each thread. Its pprof reader drops inlined calls. */
#include "userspace/formats/json_stream.h"
#include "userspace/formats/threads.h"
#include "userspace/formats/timelines.h"

struct shared_frame {
	wick_id name, file; /* in `names` and in the profile */
	int64_t line;
};

struct speedscope {
	struct json_stream json;
	const struct wick_profile *profile;
	struct weighing weighing;
	struct strings names;
	TABLE(struct shared_frame) frames;
	wick_id *frame_of_line, *frame_of_location; /* the latter for those without a name */
	id_list stack;
	VEC(uint32_t) kept;
};

static void speedscope_drop(struct speedscope *writer)
{
	strings_drop(&writer->names);
	table_unindex(&writer->frames.table);
	free(writer->frames.items);
	free(writer->frame_of_line);
	free(writer->frame_of_location);
	vec_free(&writer->stack);
	vec_free(&writer->kept);
}

static wick_id frame_of(struct speedscope *writer, wick_id location, wick_id line)
{
	const struct wick_profile *profile = writer->profile;
	const struct wick_function *function =
		&profile->functions.items[profile->lines.items[line].function];
	wick_id *known = function->name || function->system_name
				 ? &writer->frame_of_line[line]
				 : &writer->frame_of_location[location];
	if (*known)
		return *known;
	char scratch[320];
	const char *text = frame_name(profile, location, line, scratch);
	struct shared_frame frame = { strings_intern(&writer->names, text, strlen(text)),
				      function->file, function->start_line };
	return *known = frame.name < 0 ? frame.name : table_intern(&writer->frames, &frame);
}

static int print_stack(struct speedscope *writer, wick_id stack)
{
	const struct wick_profile *profile = writer->profile;
	writer->stack.count = 0;
	tree_each(node, &profile->stacks, stack) {
		wick_id line = profile->locations.items[node->item].line;
		do {
			wick_id frame = frame_of(writer, node->item, line);
			if (frame < 0 || vec_push(&writer->stack, frame) < 0)
				return -ENOMEM;
		} while ((line = profile->lines.items[line].caller));
	}
	id_list_reverse(&writer->stack);
	json_stream_raw(&writer->json, "[");
	for (size_t i = 0; json_stream_continue(&writer->json, i, writer->stack.count); i++)
		json_stream_integer(&writer->json, writer->stack.items[i] - 1);
	return 0;
}

static int print_thread(struct speedscope *writer, const struct thread *thread)
{
	const struct wick_profile *profile = writer->profile;
	struct json_stream *json = &writer->json;
	struct weighing weighing = writer->weighing;
	double factor = weighing.ns ?: weighing.bytes ?: 1, total = 0;
	writer->kept.count = 0;
	for (size_t i = 0; i < thread->sample_count; i++) {
		int64_t value = profile_values(profile, thread->samples[i])[weighing.type];
		if (value > 0 && vec_push(&writer->kept, thread->samples[i]) < 0)
			return -ENOMEM;
		total += (double)MAX(value, 0) * factor;
	}
	struct thread_names names = thread_names_of(profile, thread);
	char name[sizeof(names) + 64];
	snprintf(name, sizeof(name), "%s (%s, pid %" PRId64 ", tid %" PRId64 ")", names.thread,
		 names.process, thread->pid, thread->tid);
	json_stream_raw(json, "{\"type\":\"sampled\",\"name\":");
	json_stream_text(json, thread->pid || thread->tid ? name : names.thread);
	json_stream_raw(json, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%.0f",
			weighing.ns	 ? "nanoseconds"
			: weighing.bytes ? "bytes"
					 : "none",
			total);
	const uint32_t *kept = writer->kept.items;
	json_stream_column(json, "samples", i, writer->kept.count)
		if (print_stack(writer, profile->samples.items[kept[i]].stack) < 0)
			return -ENOMEM;
	json_stream_column(json, "weights", i, writer->kept.count)
		json_stream_integer(
			json,
			truncate_saturating(
				(double)profile_values(profile, kept[i])[weighing.type] * factor));
	json_stream_raw(json, "}");
	return 0;
}

static void print_frame(struct speedscope *writer, const struct shared_frame *frame)
{
	json_stream_raw(&writer->json, "{\"name\":");
	json_stream_text(&writer->json, writer->names.list.items[frame->name].text);
	if (frame->file) {
		json_stream_raw(&writer->json, ",\"file\":");
		json_stream_text(&writer->json, profile_text(writer->profile, frame->file));
	}
	if (frame->line)
		json_stream_raw(&writer->json, ",\"line\":%" PRId64, frame->line);
	json_stream_raw(&writer->json, "}");
}

int speedscope_print(const struct wick_profile *profile, struct weighing weighing, FILE *out)
{
	AUTO(threads) struct threads threads = { 0 };
	AUTO(speedscope)
	struct speedscope writer = {
		{ out },
		profile,
		weighing,
		.frame_of_line = calloc(profile->lines.count, sizeof(wick_id)),
		.frame_of_location = calloc(profile->locations.count, sizeof(wick_id)),
	};
	if (!writer.frame_of_line || !writer.frame_of_location || strings_init(&writer.names) < 0 ||
	    table_append(&writer.frames, &(struct shared_frame){ 0 }) < 0 ||
	    threads_find(&threads, profile, weighing.type) < 0)
		return -ENOMEM;
	struct json_stream *json = &writer.json;
	json_stream_raw(json, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
			      "\"exporter\":\"wick@" WICK_VERSION "\",\"name\":");
	json_stream_text(json, profile_text(profile, profile->types.items[weighing.type].type));
	size_t count = vec_count_while(&threads.list, thread, thread->total > 0);
	json_stream_column(json, "profiles", i, count)
		if (print_thread(&writer, &threads.list.items[i]) < 0)
			return -ENOMEM;
	json_stream_raw(json, ",\"shared\":{");
	json_stream_array(json, "frames", i, writer.frames.count - 1)
		print_frame(&writer, &writer.frames.items[i + 1]);
	json_stream_raw(json, "}}\n");
	return json->has_failed ? -ENOMEM : 0;
}
