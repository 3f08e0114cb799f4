/** @file spans COUNT: makes that many spans, with a little work in each. Prints ns a span. */
#include <stdlib.h>

#include "../../../include/wick/context.h"

int main(int argc, char **argv)
{
	long count = argc == 2 ? atol(argv[1]) : 0;
	if (count <= 0 || wick_context_publish("spans") < 0)
		return EXIT_FAILURE;
	int tenant = wick_context_key("tenant");
	struct timespec start, end;
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 1; i <= count; i++) {
		uint8_t id[16] = { 0 };
		memcpy(id, &i, sizeof(i));
		struct wick_span span;
		wick_span_init(&span, id, id);
		wick_span_set_request(&span, id, "GET /cart");
		wick_span_set(&span, tenant, "acme");
		struct wick_span *outer = wick_span_enter(&span);
		for (int left = 1000; left; left--)
			__asm__ volatile("" : "+r"(left));
		wick_span_enter(outer);
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	double ns =
		(double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
	printf("%f\n", ns / (double)count);
	return 0;
}
