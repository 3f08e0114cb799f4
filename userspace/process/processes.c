#include "userspace/process/processes.h"

#include <stdio.h>

#include "base/clock.h"
#include "userspace/process/data_place.h"

/* The exit record comes before the kernel has finished tearing the process down. */
#define LINGER_NS NS_PER_SECOND
#define MANY_MAPPINGS 1024

void processes_init(struct processes *table, size_t descriptors)
{
	*table = (struct processes){ 0 };
	files_init(&table->files, descriptors);
}

static void process_free(struct process *process)
{
	address_space_free(process->space);
	free(process);
}

void processes_drop(struct processes *table)
{
	map_each(slot, &table->by_pid)
		process_free(slot->pointer);
	map_drop(&table->by_pid);
	files_drop(&table->files);
}

/* A blank entry for `pid`, in place of any other. */
static struct process *process_reset(struct processes *table, uint32_t pid, int64_t time_ns)
{
	struct process *process = processes_find(table, pid);
	if (process) {
		address_space_free(process->space);
	} else {
		process = malloc(sizeof(*process));
		if (!process || map_put_pointer(&table->by_pid, pid, process) < 0) {
			free(process);
			return NULL;
		}
		table->bytes += sizeof(*process);
	}
	*process = (struct process){ .witness = { pid, pid },
				     .serial = ++table->last_serial,
				     .is_doubted = time_ns <= table->doubt_until_ns,
				     .active_ns = time_ns };
	return process;
}

static void set_comm(struct process *process, const char *comm)
{
	size_t length = strnlen(comm, sizeof(process->comm) - 1);
	memset(mempcpy(process->comm, comm, length), 0, sizeof(process->comm) - length);
}

void processes_fork(struct processes *table, uint32_t parent_pid, uint32_t pid, int64_t time_ns)
{
	struct process *parent = processes_find(table, parent_pid);
	struct process *child = process_reset(table, pid, time_ns);
	if (!child)
		return;
	child->started_ns = time_ns;
	child->donor = parent && parent->donor ? parent->donor : parent_pid;
	if (!parent || parent->is_doubted)
		return;
	parent->active_ns = time_ns;
	memcpy(child->comm, parent->comm, sizeof(child->comm));
	if (parent->space) {
		child->space = parent->space;
		child->space->references++;
		child->donor = 0;
	}
}

void processes_exec(struct processes *table, uint32_t pid, const char *comm, int64_t time_ns)
{
	struct process *process = process_reset(table, pid, time_ns);
	if (!process)
		return;
	process->started_ns = time_ns;
	process->space = address_space_new();
	set_comm(process, comm);
}

void processes_rename(struct processes *table, uint32_t pid, const char *comm)
{
	struct process *process = processes_find(table, pid);
	if (!process)
		return;
	set_comm(process, comm);
	process->serial = ++table->last_serial;
}

static int mapping_make(struct processes *table, const struct kernel_mapping *from, int64_t time_ns,
			struct mapping *out)
{
	*out = (struct mapping){ .start = from->start,
				 .end = from->end,
				 .offset = from->offset,
				 .mapped_ns = time_ns,
				 .data_use = table->keeps_data ? data_use_of(from) : DATA_NONE,
				 .serial = ++table->last_serial };
	table->bytes += sizeof(*out);
	return files_intern(&table->files, from, &out->file);
}

/* Children of a process with very many mappings could use gigabytes before the next expiry. */
static bool can_change(struct processes *table, const struct address_space *space)
{
	size_t copy = space->references > 1 ? vec_bytes(&space->mappings) : 0;
	if (copy && table->byte_limit && processes_bytes(table) + copy > 3 * table->byte_limit)
		return false;
	table->bytes += copy;
	return true;
}

void processes_map(struct processes *table, uint32_t pid, const struct kernel_mapping *mapping,
		   int64_t time_ns)
{
	struct process *process = processes_find(table, pid);
	if (!process || !process->space)
		return;
	process->active_ns = time_ns;
	/* It may undo what /proc has shown since, and the record that would redo that be lost. */
	process->is_doubted |= time_ns <= table->doubt_until_ns;
	struct mapping added;
	if (!can_change(table, process->space) ||
	    mapping_make(table, mapping, time_ns, &added) < 0 ||
	    address_space_map(&process->space, &added) < 0) {
		/* /proc has to serve, and with so many mappings that is slow. */
		if (process->space->mappings.count > MANY_MAPPINGS)
			process->load_due_ns = process->loaded_ns + NS_PER_SECOND;
		address_space_free(MOVE(process->space));
	} else if (!process->space->program_address && added.file && !added.data_use) {
		/* exec maps the program before its interpreter. */
		process->space->program_address = added.start;
		process->serial = ++table->last_serial;
	}
}

void processes_exit(struct processes *table, uint32_t pid, int64_t time_ns)
{
	struct process *process = processes_find(table, pid);
	if (!process)
		return;
	process->active_ns = process->exited_ns = time_ns;
}

void processes_doubt(struct processes *table, int64_t until_ns)
{
	table->doubt_until_ns = until_ns;
	map_each(slot, &table->by_pid)
		((struct process *)slot->pointer)->is_doubted = true;
}

struct loading {
	struct processes *table;
	const struct address_space *old;
	VEC(struct mapping) found;
};

/* Whether an address that is in both shows the same byte of the same file. */
static bool is_same_file(const struct mapping *old, const struct kernel_mapping *now)
{
	struct file_key key = old->file ? old->file->key : (struct file_key){ 0 };
	return key.device == now->key.device && key.inode == now->key.inode &&
	       (!key.inode || old->start - old->offset == now->start - now->offset);
}

static int load_mapping(const struct kernel_mapping *now, void *context)
{
	struct loading *loading = context;
	if (!(now->is_code || loading->table->keeps_data) ||
	    now->start > INT64_MAX) /* [vsyscall] is the kernel's */
		return 0;
	if (loading->found.count == ADDRESS_SPACE_MAX_MAPPINGS)
		return 1;
	/* Keeping its serial keeps BPF's spans valid. */
	const struct mapping *old =
		now->is_code ? address_space_overlap(loading->old, now->start, now->end) : NULL;
	if (old && old->start == now->start && old->end == now->end && is_same_file(old, now))
		return vec_push(&loading->found, *old);
	struct mapping mapping;
	int rc = mapping_make(loading->table, now, loading->table->files.now_ns, &mapping);
	mapping.is_late = old && !is_same_file(old, now);
	return rc < 0 ? rc : vec_push(&loading->found, mapping);
}

static bool has_layout(uint32_t pid, uint32_t layout, struct proc_stat *stat)
{
	return proc_stat_read(pid, stat) &&
	       image_layout(stat->start_stack, stat->end_code) == layout;
}

/* /proc shows the present, and `source` may have called exec since the sample, or during the read.
 */
static bool load_space(struct processes *table, struct process *process, uint32_t source,
		       uint32_t layout)
{
	struct loading loading = { table, process->space };
	struct proc_stat stat;
	AUTO(address_space) struct address_space *space = address_space_new();
	bool loaded = space && has_layout(source, layout, &stat) &&
		      proc_maps_read(source, load_mapping, &loading) >= 0 &&
		      has_layout(source, layout, &stat);
	for (size_t i = loading.found.count; loaded && i--;)
		loaded = address_space_map(&space, &loading.found.items[i]) == 0;
	vec_free(&loading.found);
	if (!loaded)
		return false;

	space->serial = ++table->last_serial;
	space->program_address = stat.start_code;
	address_space_free(process->space);
	process->space = MOVE(space);
	if (source == process->witness.tid && source != process->witness.pid)
		proc_stat_read(process->witness.pid, &stat);
	set_comm(process, stat.comm);
	process->serial = ++table->last_serial;
	process->is_doubted = false;
	process->loaded_ns = table->files.now_ns;
	process->donor = 0;
	return true;
}

static void process_load(struct processes *table, struct process *process, uint32_t layout)
{
	const struct witness *who = &process->witness;
	if (load_space(table, process, who->tid, layout) ||
	    (who->tid != who->pid && load_space(table, process, who->pid, layout)))
		return;
	uint32_t donor_pid = process->donor;
	if (!donor_pid || !load_space(table, process, donor_pid, layout)) {
		process->load_due_ns = table->files.now_ns + 1; /* the next drain */
		return;
	}
	/* Its later children then need no loading. */
	struct process *donor = processes_find(table, donor_pid)
					?: process_reset(table, donor_pid, table->files.now_ns);
	if (donor && !donor->space) {
		donor->space = process->space;
		donor->space->references++;
		memcpy(donor->comm, process->comm, sizeof(donor->comm));
		donor->donor = 0;
	}
}

void processes_preload(struct processes *table, uint32_t pid, int64_t now_ns)
{
	struct proc_stat stat;
	if (processes_find(table, pid) || !proc_stat_read(pid, &stat))
		return;
	table->files.now_ns = now_ns;
	struct process *process = process_reset(table, pid, now_ns);
	if (process)
		load_space(table, process, pid, image_layout(stat.start_stack, stat.end_code));
}

struct process *processes_of_sample(struct processes *table, const struct sample_record *sample)
{
	struct process *process = processes_find(table, sample->pid);
	/* Another key means another program, whose records were lost. */
	if (!process ||
	    (sample->space_key && process->space_key && sample->space_key != process->space_key))
		process = process_reset(table, sample->pid, (int64_t)sample->time_ns);
	if (!process)
		return NULL;
	process->witness.tid = sample->tid;
	process->cgroup_id = sample->cgroup_id;
	process->active_ns = (int64_t)sample->time_ns;
	if (!sample->space_key)
		return process;
	process->space_key = sample->space_key;
	if (!process_space(process) && table->files.now_ns >= process->load_due_ns)
		process_load(table, process, sample->layout);
	return process;
}

static void prefetch(const void *memory, size_t size)
{
	enum {
		LINE = 64,
		MOST = 16 * LINE
	};
	for (size_t at = 0; at < MIN(size, MOST) + LINE - 1; at += LINE)
		__builtin_prefetch((const char *)memory + at);
}

void processes_prefetch(const struct processes *table, const struct sample_record *const *samples,
			size_t count)
{
	const struct process *found[PROCESSES_PREFETCH_BATCH];
	size_t known = 0;
	for (size_t i = 0; i < count; i++)
		if ((found[known] = processes_find(table, samples[i]->pid)))
			prefetch(found[known++], sizeof(struct process));
	for (size_t i = 0; i < known; i++)
		__builtin_prefetch(found[i]->space);
	for (size_t i = 0; i < known; i++)
		if (found[i]->space && found[i]->space->mappings.count)
			prefetch(found[i]->space->mappings.items,
				 found[i]->space->mappings.count * sizeof(struct mapping));
}

void processes_secure_files(struct processes *table, struct process *process)
{
	enum {
		MAX_FILES = 32
	};
	struct address_space *space = process_space(process);
	/* The agent's own mounts will still be there, but another namespace may end with its
	 * process. */
	if (!space || !roots_find(&table->files.roots, &process->witness, table->files.now_ns))
		return;
	for (size_t i = 0; i < MIN(space->mappings.count, MAX_FILES); i++)
		files_open(&table->files, &space->mappings.items[i], &process->witness);
}

struct expiry {
	const struct processes *table;
	int64_t exited_before_ns, idle_before_ns;
};

static bool process_expire(struct map_slot *slot, void *context)
{
	const struct expiry *expiry = context;
	struct process *process = slot->pointer;
	if (process->active_ns >=
	    (process->exited_ns ? expiry->exited_before_ns : expiry->idle_before_ns))
		return false;
	if (expiry->table->on_forget)
		expiry->table->on_forget(expiry->table->forget_context, process);
	process_free(process);
	return true;
}

static void sweep(struct processes *table, int64_t idle_ns)
{
	int64_t now_ns = table->files.now_ns;
	struct expiry expiry = { table, now_ns - MIN(idle_ns, LINGER_NS), now_ns - idle_ns };
	map_sweep(&table->by_pid, process_expire, &expiry);
	table->bytes = table->by_pid.count * sizeof(struct process);
	map_each(slot, &table->by_pid)
		table->bytes += address_space_bytes(((struct process *)slot->pointer)->space);
}

void processes_expire(struct processes *table, size_t byte_limit)
{
	table->byte_limit = byte_limit;
	/* Even without pressure, since the exit of some is never seen. */
	int64_t idle_ns = 600 * NS_PER_SECOND;
	sweep(table, idle_ns);
	files_expire(&table->files, false);
	while (processes_bytes(table) > byte_limit && idle_ns > NS_PER_MS) {
		sweep(table, idle_ns /= 4);
		files_expire(&table->files, true);
	}
}
