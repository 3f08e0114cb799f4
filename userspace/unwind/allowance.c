#include "userspace/unwind/allowance.h"

#include "base/clock.h"

/* A process can index a file of a million FDEs at once, and then have about 5% of a core. */
enum {
	ORDINARY_WORK = 8000,
	PROCESS_SAVINGS = 100 << 20,
	PROCESS_INCOME_PER_MS = 16 << 10,
	PROCESSES_PER_CGROUP = 4,
};

#define ACCOUNT(table, key) (&(table)[hash_word(0, key) % ARRAY_LEN(table)])

static int64_t account_left(struct account *account, int64_t scale, int64_t now_ns)
{
	int64_t ms = (now_ns - account->settled_ns) / NS_PER_MS;
	account->settled_ns += ms * NS_PER_MS;
	account->spent = MAX(account->spent - ms * PROCESS_INCOME_PER_MS * scale, 0);
	return MAX(PROCESS_SAVINGS * scale - account->spent, 0);
}

uint64_t allowance_left(struct allowances *all, const struct process *process, int64_t now_ns)
{
	int64_t own = account_left(ACCOUNT(all->by_process, process->witness.pid), 1, now_ns);
	int64_t shared = account_left(ACCOUNT(all->by_cgroup, process->cgroup_id),
				      PROCESSES_PER_CGROUP, now_ns);
	return MIN(own, shared);
}

void allowance_spend(struct allowances *all, const struct process *process, uint64_t work)
{
	if (work <= ORDINARY_WORK)
		return;
	ACCOUNT(all->by_process, process->witness.pid)->spent += (int64_t)work;
	ACCOUNT(all->by_cgroup, process->cgroup_id)->spent += (int64_t)work;
}
