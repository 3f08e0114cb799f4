#include "userspace/capture/sources/live_blocks.h"

#include <bpf/bpf.h>

#include "base/clock.h"

enum {
	/* The rest of BPF's map is for blocks whose samples are still in a ring. */
	MOST_BLOCKS = MAX_LIVE_BLOCKS / 8 * 5,
	MOST_AFTER_SWEEP = MAX_LIVE_BLOCKS / 8 * 3,
	FEW_BLOCKS = MAX_LIVE_BLOCKS / 8,
	BATCH = 1024,
};

struct estimate block_estimate(uint64_t size, uint32_t interval, uint64_t luck)
{
	double objects = (double)ALLOC_CERTAIN / (double)MAX(alloc_chance(size, interval), 1);
	return (struct estimate){ truncate_saturating(objects + (uint32_t)luck / 0x1p32),
				  truncate_saturating(objects * (double)size + 0.5) };
}

typedef int block_visitor(uint64_t key, const struct live_block *block, void *context);

static int visit_map(int map_fd, block_visitor *visit, void *context)
{
	uint64_t keys[BATCH];
	struct live_block blocks[BATCH];
	uint64_t position = 0;
	for (int status = 0, round = 0; !status; round++) {
		uint32_t count = BATCH;
		status = bpf_map_lookup_batch(map_fd, round ? &position : NULL, &position, keys,
					      blocks, &count, NULL);
		int rc = status == -ENOENT ? 0 : status; /* the last batch */
		for (uint32_t i = 0; !rc && i < count; i++)
			rc = visit(keys[i], &blocks[i], context);
		if (rc < 0)
			return rc;
	}
	return 0;
}

struct forgetting {
	int map_fd;
	uint32_t pid;
};

static int forget_if_of_process(uint64_t key, const struct live_block *block, void *context)
{
	const struct forgetting *forgetting = context;
	if (block->pid == forgetting->pid)
		bpf_map_delete_elem(forgetting->map_fd, &key);
	return 0;
}

void live_blocks_forget(int map_fd, uint32_t pid)
{
	visit_map(map_fd, forget_if_of_process, &(struct forgetting){ map_fd, pid });
}

static int note_time(uint64_t key, const struct live_block *block, void *times)
{
	return map_put(times, key, block->time_ns);
}

/* Whether the block's address space has gone, by exit or exec. */
static bool has_ended(const struct live_blocks *live, const struct block *block)
{
	const struct process *process = processes_find(live->processes, block->pid);
	if (!process) /* forgotten, which idle ones are too */
		return access(proc_path(block->pid, "exe").text, F_OK) < 0 && errno == ENOENT;
	return process->exited_ns || process->started_ns > block->time_ns;
}

/* Leave only blocks that are live, both here and in BPF's map, which is later than `now_ns`. */
static void sweep(struct live_blocks *live, int64_t now_ns)
{
	AUTO(map) struct map times = { 0 };
	if (visit_map(live->map_fd, note_time, &times) < 0)
		return;
	size_t kept = 0;
	vec_each(block, &live->blocks) {
		if ((int64_t)map_get(&times, block->key) != block->time_ns ||
		    (!live->keeps_ended && has_ended(live, block)))
			continue;
		map_remove(&times, block->key);
		live->blocks.items[kept++] = *block;
	}
	live->blocks.count = kept;
	/* The rest have ended or lost their samples, unless those are still on their way. */
	map_each(slot, &times)
		if ((int64_t)slot->value < now_ns - NS_PER_SECOND)
			bpf_map_delete_elem(live->map_fd, &slot->key);
}

/* A block's draws at different intervals must be independent, which hash_word()'s are not. */
static uint64_t luck_of(const struct block *block)
{
	const uint64_t words[] = { block->key, (uint64_t)block->time_ns, block->interval };
	return hash_bytes(words, sizeof(words));
}

/* Keep each block with the chance that makes it a sample at the longer interval. */
static void thin(struct live_blocks *live, uint32_t interval)
{
	size_t kept = 0;
	vec_each(block, &live->blocks) {
		uint64_t before = MAX(alloc_chance(block->size, block->interval), 1);
		if (block->interval < interval &&
		    (luck_of(block) >> 32) * before >> 32 >= alloc_chance(block->size, interval)) {
			bpf_map_delete_elem(live->map_fd, &block->key);
			continue;
		}
		block->interval = MAX(block->interval, interval);
		live->blocks.items[kept++] = *block;
	}
	live->blocks.count = kept;
}

bool live_blocks_add(struct live_blocks *live, struct block block)
{
	if (live->blocks.count >= MOST_BLOCKS && *live->interval < MAX_ALLOC_INTERVAL) {
		sweep(live, block.time_ns);
		/* Samples from before the last change may still be coming. */
		thin(live, *live->interval);
		while (live->blocks.count > MOST_AFTER_SWEEP &&
		       *live->interval < MAX_ALLOC_INTERVAL)
			thin(live, *live->interval = MIN(*live->interval * 2, MAX_ALLOC_INTERVAL));
	}
	return live->blocks.count < MOST_BLOCKS && vec_push(&live->blocks, block) == 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct block *a = left, *b = right;
	return COMPARE(a->place.stack, b->place.stack) ?: COMPARE(a->place.labels, b->place.labels);
}

void live_blocks_report(struct live_blocks *live, struct carrier *carrier)
{
	int64_t end_ns = carrier->to->start_ns;
	sweep(live, end_ns);
	if (live->blocks.count < FEW_BLOCKS)
		*live->interval = MAX(*live->interval / 2, live->least_interval);
	vec_sort(&live->blocks, compare_places);
	struct column_values sum = { 0 };
	const struct block *end = live->blocks.items + live->blocks.count;
	vec_each(block, &live->blocks) {
		struct estimate estimate =
			block_estimate(block->size, block->interval, luck_of(block));
		sum.of[COLUMN_INUSE_OBJECTS] += estimate.objects;
		sum.of[COLUMN_INUSE_SPACE] += estimate.bytes;
		if (block + 1 == end || compare_places(block, block + 1)) {
			window_add_values(carrier->from, block->place, end_ns - 1, &sum);
			sum = (struct column_values){ 0 };
		}
		block->place = carry(carrier, block->place);
	}
}
