/* OTLP over HTTP and over gRPC. Many services share a request, and so its dictionary. */
#include "userspace/formats/otlp.h"

#include "userspace/export/backend.h"

static void append_gzip(struct message *out, const byte_list *bytes)
{
	AUTO(output) struct output gzip = output_open(-1, NULL);
	for (size_t done = 0, size; done < bytes->count; done += size) {
		size = MIN(bytes->count - done, 64 * KIB);
		uint8_t *at = output_reserve(&gzip, size);
		if (at)
			output_commit(&gzip, mempcpy(at, bytes->items + done, size));
	}
	out->failed |= output_finish(&gzip, NULL) < 0;
	message_append(out, gzip.memory.items, gzip.memory.count);
}

static int append_request(const struct series_table *table, struct allowance *left,
			  bool may_be_parca, struct request *request)
{
	AUTO(wick_profile) struct wick_profile *slice = series_slice(table, left);
	AUTO(message) struct message plain = { 0 };
	if (!slice || wick_fact_set(slice, "host", table->host) < 0 ||
	    otlp_write(slice, may_be_parca, &plain) < 0)
		return -ENOMEM;
	wick_profile_free(MOVE(slice));
	append_gzip(&request->body, &plain.bytes);
	return request->body.failed ? -ENOMEM : 0;
}

static int encode(const struct series_table *table, struct allowance *left, struct request *request)
{
	return append_request(table, left, false, request);
}

/* Parca, which takes OTLP only over gRPC, reads the function before the one that a line names. */
static int encode_grpc(const struct series_table *table, struct allowance *left,
		       struct request *request)
{
	backend_open_grpc(&request->body, true);
	int rc = append_request(table, left, true, request);
	backend_close_grpc(&request->body);
	return rc;
}

/* OpenTelemetry's semantic conventions. */
static const char *const renames[][2] = {
	{ "service_name", "service.name" },
	{ "service_namespace", "service.namespace" },
	{ "service_version", "service.version" },
	{ "service_environment", "deployment.environment.name" },
	{ "comm", "process.executable.name" },
	{ "exe", "process.executable.path" },
	{ "build_id", "process.executable.build_id.gnu" },
	{ "cgroup", "process.linux.cgroup" },
	{ "pid", "process.pid" },
	{ "tid", "thread.id" },
	{ "thread_name", "thread.name" },
	{ "cpu", "cpu.logical_number" },
	{ "container_id", "container.id" },
	{ "container", "container.name" },
	{ "image", "container.image.name" },
	{ "pod", "k8s.pod.name" },
	{ "namespace", "k8s.namespace.name" },
	{ "node", "k8s.node.name" },
	{ NULL },
};

/* Pyroscope takes OTLP too, under its usual limits. */
static const struct series_style style = {
	.window.labels = { .extra = (const char *const[]){ "exe", "trace_id", "span_id", NULL },
			   .renames = renames },
	.keys = otlp_sample_keys,
	.is_inverted = true,
	.slices_keep_series_labels = true,
	.slices_span_series = true,
	.mixes_kinds = true,
	.max_rows = 16000,
};

const struct backend otlp_backend = {
	.name = "otlp",
	.route = "/v1development/profiles",
	.headers = (const char *const[]){ "Content-Type: application/x-protobuf",
					  "Content-Encoding: gzip", NULL },
	.parallel = 2,
	.style = &style,
	.encode = encode,
	.judge = reply_judge_otlp_http,
};

const struct backend otlp_grpc_backend = {
	.name = "otlp-grpc",
	.route = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export",
	.headers = (const char *const[]){ "Content-Type: application/grpc", "TE: trailers",
					  "grpc-encoding: gzip", NULL },
	.is_grpc = true,
	.parallel = 2,
	.style = &style,
	.encode = encode_grpc,
	.judge = reply_judge_otlp_grpc,
};
