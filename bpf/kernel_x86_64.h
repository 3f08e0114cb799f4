/** @file Kernel types that are particular to x86_64. Included by kernel.h. */
#pragma once

struct thread_struct {
	unsigned long fsbase;
};

#define TASK_THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)
#define SELF_INTERRUPT_TRACEPOINT "irq_work_entry"
