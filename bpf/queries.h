/** @file Programs that user space runs by hand, to ask the kernel something. */
#pragma once
#include "bpf/targets.h"

/**
 * User registers are at the top of a task's kernel stack, whose size and padding depend on the
 * kernel's configuration. Find them where they hold the arguments of the current system call.
 */
ABI_INLINE uint32_t find_user_regs(struct task_struct *task, uint64_t user_sp)
{
	uint8_t *stack = BPF_CORE_READ(task, stack);
	for (uint32_t stack_size = 16 << 10; stack_size <= 128 << 10; stack_size *= 2) {
		for (uint32_t padding = 0; padding <= 16; padding += 16) {
			uint32_t offset = stack_size - padding - bpf_core_type_size(struct pt_regs);
			uint64_t *regs = (void *)(stack + offset), arg0, sp;
			bpf_probe_read_kernel(&arg0, sizeof(arg0), &regs[REG_ARG0]);
			bpf_probe_read_kernel(&sp, sizeof(sp), &regs[REG_SP]);
			if ((uint32_t)arg0 == CALIBRATION_ARG0 && user_sp - sp < 64 << 10)
				return offset;
		}
	}
	return 0;
}

/** The argument is an address on the caller's stack. */
SEC("raw_tp")
int calibrate(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = current_task();
	host.now_ns = bpf_ktime_get_ns();
	host.user_regs_offset = find_user_regs(task, context->args[0]);
	host.agent_files = BPF_CORE_READ(task, files);

	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	host.pid_level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, host.pid_level);
	host.pid_namespace = BPF_CORE_READ(upid, ns);

	if (settings.target_cgroup_fd >= 0) {
		struct file **files = BPF_CORE_READ(task, files, fdt, fd), *directory;
		bpf_probe_read_kernel(&directory, sizeof(directory),
				      &files[settings.target_cgroup_fd]);
		struct kernfs_node *node = BPF_CORE_READ(directory, f_inode, i_private);
		struct cgroup *cgroup = BPF_CORE_READ(node, priv);
		host.target_cgroup = node;
		host.target_hierarchy = BPF_CORE_READ(cgroup, root, hierarchy_id);
	}
	return 0;
}

char kernel_name[KERNEL_NAME_SIZE];

/** The kernel searches its own symbols far faster than /proc/kallsyms can list them. From 5.13. */
SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args *context)
{
	static const char format[] = "%pS";
	__u64 address = context->args[0];
	bpf_snprintf(kernel_name, sizeof(kernel_name), format, &address, sizeof(address));
	return 0;
}
