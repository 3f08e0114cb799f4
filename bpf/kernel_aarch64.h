/** @file Kernel types that are particular to aarch64. Included by kernel.h. */
#pragma once

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

#define TASK_THREAD_POINTER(task) BPF_CORE_READ(task, thread.uw.tp_value)
#define SELF_INTERRUPT_TRACEPOINT "ipi_entry"
