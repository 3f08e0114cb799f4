#include "userspace/capture/config.h"

#include <sys/resource.h>

#include "abi/notes.h"
#include "abi/targets.h"
#include "userspace/capture/sources/sources.h"
#include "userspace/unwind/tables.h"

enum {
	PROGRAM_BYTES = 5 << 20,  /* code, libraries and fixed caches */
	CURL_BYTES = 8 << 20,	  /* with TLS */
	PER_CPU_BYTES = 48 << 10, /* BPF's scratch, and perf's own structures */
};

size_t budget_default_limit(unsigned cpus)
{
	return 64 * MIB + (MAX(cpus, 8) - 8) * MIB;
}

static size_t round_down_pow2(size_t value)
{
	return round_up_pow2(value + 1) / 2;
}

static size_t plan_descriptors(unsigned cpus)
{
	enum {
		MOST = 8192,
		LEAST = 16,
		FOR_THE_REST = 64
	};
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	size_t reserved = FOR_THE_REST + 2 * cpus;
	return CLAMP(limit.rlim_cur, reserved + LEAST, reserved + MOST) - reserved;
}

struct budget budget_plan(const struct capture_config *config, unsigned cpus)
{
	/* A compiler's stacks are about 40 KiB, so this holds half a second of the worst load. */
	enum {
		RING_BYTES_PER_HZ = 20 << 10
	};
	size_t limit = config->memory_bytes ?: budget_default_limit(cpus);
	size_t ring_wanted =
		round_up_pow2(MIN(cpus, CPUS_PER_RING) * config->frequency_hz * RING_BYTES_PER_HZ);
	size_t for_sources = sources_bytes(config, cpus);
	if (for_sources) /* their samples come in bursts, at no known rate */
		ring_wanted = MAX(ring_wanted, 8 * MIB);
	size_t ring_allowed = round_down_pow2(limit / 8 / howmany(cpus, CPUS_PER_RING));
	size_t cells = round_down_pow2(MIN(cpus * 512 * KIB, limit / 16) / sizeof(union cell));
	struct budget budget = {
		.ring = MAX(MIN(ring_wanted, ring_allowed), 512 * KIB),
		.side_band = CLAMP(round_down_pow2(limit / 16 / cpus), 64 * KIB, 256 * KIB),
		.table_cells = MAX(cells, TABLES_MIN_CELLS),
		.processes = limit / 12,
		.rules = limit / 16,
		.labels = limit / 32,
		.runtimes = limit / 16,
		.sources = for_sources,
		.curl = config->labels.watches_pods || config->labels.api_url ? CURL_BYTES : 0,
		.window = MIN(limit / 14 + cpus * 96 * KIB, limit / 7),
		.descriptors = plan_descriptors(cpus),
	};
	budget.in_kernel =
		howmany(cpus, CPUS_PER_RING) * (budget.ring + sizeof(struct ring_targets)) +
		cpus * (budget.side_band + PER_CPU_BYTES) +
		budget.table_cells *
			(sizeof(union cell) + sizeof(struct bucket) / CELLS_PER_BUCKET +
			 MEMO_PAIR_SIZE / CELLS_PER_MEMO_PAIR);
	size_t spoken_for = PROGRAM_BYTES + budget.in_kernel + budget.processes + budget.rules +
			    budget.labels + budget.runtimes + budget.curl + 2 * budget.window;
	if (config->memory_bytes)
		spoken_for += for_sources;
	else if (for_sources)
		limit += howmany(cpus, CPUS_PER_RING) * budget.ring;
	budget.symbolizer = limit - MIN(spoken_for, limit);
	return budget;
}
