/** @file The C half of the Go workload. */
#pragma once

void c_outer(void);
/** Call Go's `callback`. */
void c_call_back(int depth);
/** The same, from a thread that Go did not make. */
void c_run_thread(void);
