/** @file The few kernel types that wick reads. CO-RE finds their real layout when it loads. */
#pragma once
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi/records.h"

/**
 * A global function is verified once, however often it is called. It takes only scalars. Most
 * kernels let calls nest only eight deep, counting the program and calls that are switched off.
 */
#define VERIFIED_ONCE __attribute__((noinline))
/** Stops the compiler from reasoning away a check that the verifier needs to see. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

/** The context of a perf_event program. */
struct perf_context {
	uint64_t regs[REG_COUNT];
	uint64_t sample_period;
	uint64_t address;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct super_block {
	uint32_t s_dev;
};

struct inode {
	unsigned long i_ino;
	int64_t i_size;
	uint32_t i_generation;
	struct super_block *i_sb;
	void *i_private;
};

struct file {
	struct inode *f_inode;
};

struct fdtable {
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	struct return_instance *return_instances;
};

struct mm_struct {
	unsigned long end_code, start_stack, exec_vm;
	struct uprobes_state uprobes_state;
	struct file *exe_file;
};

struct ns_common {
	unsigned int inum;
	uint64_t ns_id; /* from 6.18 */
};

struct mnt_namespace {
	struct ns_common ns;
	uint64_t seq; /* before 6.18 */
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct kernfs_node {
	const char *name;
	void *priv;
	uint64_t id;
};

struct cgroup_root {
	uint32_t hierarchy_id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
};

struct css_set {
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
};

#if defined(WICK_MACHINE_x86_64)
#include "bpf/kernel_x86_64.h"
#else
#include "bpf/kernel_aarch64.h"
#endif

struct sched_entity {
	uint64_t sum_exec_runtime;
};

struct task_struct {
	unsigned int __state; /* from 5.14 */
	long state;	      /* before that */
	int on_cpu;
	struct sched_entity se;
	void *stack;
	unsigned int flags;
	struct mm_struct *mm;
	unsigned in_execve : 1;
	int pid, tgid;
	struct task_struct *group_leader, *real_parent;
	void *vfork_done;
	struct pid *thread_pid;
	uint64_t start_time, self_exec_id;
	char comm[THREAD_NAME_SIZE];
	struct files_struct *files;
	struct nsproxy *nsproxy;
	unsigned long sas_ss_sp, sas_ss_size;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

struct pt_regs {
	int unused;
};

#pragma clang attribute pop

ABI_INLINE struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}
