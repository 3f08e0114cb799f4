#include "userspace/export/backend.h"

void backend_add_slice(struct message *out, unsigned field, const struct series_table *table,
		       struct allowance *left)
{
	AUTO(wick_profile) struct wick_profile *slice = series_slice(table, left);
	AUTO(heap) void *pprof = NULL;
	size_t size = 0;
	out->failed |= !slice || wick_pprof_encode(slice, NULL, &pprof, &size, NULL) < 0;
	message_bytes(out, field, pprof, size);
}

void backend_add_label(struct message *out, unsigned field, const char *name, const char *value)
{
	if (!*value)
		return;
	size_t pair = message_open(out, field);
	message_text(out, 1, name);
	message_text(out, 2, value);
	message_close(out, pair);
}

void backend_add_series(struct message *out, unsigned field, const struct series_table *table,
			uint32_t row)
{
	const struct wick_profile *profile = table->profile;
	const char *event = profile_text(profile, profile->header.period_type.type
							  ?: profile->types.items[0].type);
	backend_add_label(out, field, "__name__",
			  kind_specs[table->rows.items[row].kind].series_name
				  ?: strcmp(event, "cpu") != 0 ? event
							       : "process_cpu");
	tree_each(node, &profile->label_sets, table->rows.items[row].series) {
		const struct wick_label *label = &profile->labels.items[node->item];
		backend_add_label(out, field, profile_text(profile, label->key),
				  profile_text(profile, label->text));
	}
	if (!series_label(table, row, "node"))
		backend_add_label(out, field, "node", table->host);
}

void backend_open_grpc(struct message *body, bool is_compressed)
{
	message_append(body, (uint8_t[5]){ is_compressed }, 5);
}

void backend_close_grpc(struct message *body)
{
	if (!body->failed)
		memcpy(body->bytes.items + 1, &(uint32_t){ htobe32(body->bytes.count - 5) }, 4);
}
