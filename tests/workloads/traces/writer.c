/** @file writer.h by <wick/context.h>. It is C++ too. With FORGE set, it claims wick's labels. */
#include "tests/workloads/traces/writer.h"

#include <stdlib.h>
#include <wick/context.h>

#ifndef BALLAST
#define BALLAST 24
#endif

/* Its alignment moves the block, and a large one does not fit in the loader's spare static TLS. */
extern __thread char writer_ballast[BALLAST];
__thread char writer_ballast[BALLAST] __attribute__((aligned(64))) = { 1 };
static __thread struct wick_span span;
static bool forges;

void writer_publish(const char *service)
{
	forges = getenv("FORGE") != NULL;
	if (wick_context_publish(service) < 0 || wick_context_key("tenant") < 0)
		abort();
}

void writer_enter(const uint8_t *trace_id, const uint8_t *span_id, const uint8_t *root_span_id,
		  const char *endpoint, const char *tenant)
{
	static const char *const forged[] = {
		"pid",	   "container",	     "Container.ID", "team", "service.name",
		"span_id", "trace endpoint", "alloc",	     "env",  "pprof::base"
	};
	int key = wick_context_key("tenant");
	wick_span_enter(NULL);
	wick_span_init(&span, trace_id, span_id);
	if (!wick_span_set(&span, key, "replaced") ||
	    !wick_span_set_request(&span, root_span_id, endpoint) ||
	    !wick_span_set(&span, key, tenant))
		abort();
	for (size_t i = 0; forges && i < sizeof(forged) / sizeof(*forged); i++)
		wick_span_set(&span, wick_context_key(forged[i]), "forged");
	wick_span_enter(&span);
}

void writer_leave(void)
{
	wick_span_enter(NULL);
}
