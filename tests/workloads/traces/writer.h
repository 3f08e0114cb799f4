/** @file What the workload needs of a library that publishes OpenTelemetry's context. */
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void writer_publish(const char *service);
/** `tenant` becomes the label of that name. */
void writer_enter(const uint8_t *trace_id, const uint8_t *span_id, const uint8_t *root_span_id,
		  const char *endpoint, const char *tenant);
void writer_leave(void);

#ifdef __cplusplus
}
#endif
