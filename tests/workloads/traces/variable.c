/** @file A library that defines the thread's variable and never uses it. */
extern __thread void *otel_thread_ctx_v1;
__thread void *otel_thread_ctx_v1;
