#include "userspace/capture/data_event.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "userspace/capture/cpu_list.h"
#include "userspace/names/data_names.h"

#define THP_DIRECTORY "/sys/kernel/mm/transparent_hugepage"

enum {
	/* Every load, unlike mem-loads, which takes only slow ones and may need a second event. */
	INTEL_ALL_LOADS = 0x81d0,
	/* Count operations, not cycles, so that an access is not weighted by its latency. */
	IBS_COUNT_OPS = 1 << 19,
	ZERO_SKID_WANTED = 2,
	UNSEEN_ALLOWANCE = 16,
};

struct event data_event_of_faults(bool takes_all)
{
	return (struct event){ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS,
			       .data_source =
				       takes_all ? DATA_FROM_ALL_FAULTS : DATA_FROM_SOME_FAULTS,
			       .takes_all = takes_all };
}

static char *read_word(int dir_fd, const char *path, char text[static 64])
{
	return file_read_text(dir_fd, path, text, 64) > 0 ? text_trim(text) : NULL;
}

/* Before Haswell, PEBS gives an address only for its latency event. */
static bool has_pebs_addresses(int directory, const char *name)
{
	AUTO(fd) int pmu = openat(directory, name, O_PATH | O_CLOEXEC);
	char text[64];
	if (pmu < 0 || !read_word(pmu, "events/mem-loads", text) ||
	    !read_word(pmu, "caps/max_precise", text) || strtol(text, NULL, 10) < ZERO_SKID_WANTED)
		return false;
	const char *model = read_word(pmu, "caps/pmu_name", text) ?: "";
	return !*model || !strstr("nehalem westmere sandybridge ivybridge", model);
}

bool data_event_find_precise(const char *directory, const char *release, struct event *out)
{
	AUTO(fd) int pmus = open(directory, O_PATH | O_CLOEXEC);
	if (has_pebs_addresses(pmus, "cpu") || has_pebs_addresses(pmus, "cpu_core")) {
		*out = (struct event){ "loads", PERF_TYPE_RAW, INTEL_ALL_LOADS, DATA_FROM_PEBS,
				       .precision = ZERO_SKID_WANTED };
		return true;
	}
	/* Older kernels give no address, or leave garbage where an operation has none. */
	char type[64], format[64];
	if (strverscmp(release, "6.3") < 0 || !read_word(pmus, "ibs_op/type", type))
		return false;
	*out = (struct event){ "ops", strtoul(type, NULL, 10),
			       read_word(pmus, "ibs_op/format/cnt_ctl", format) ? IBS_COUNT_OPS : 0,
			       DATA_FROM_IBS };
	return true;
}

struct event data_event_choose(bool takes_all_faults)
{
	struct utsname host;
	struct cpu_list online;
	struct event event;
	struct wick_error err;
	uname(&host);
	if (data_event_find_precise(PMU_DIRECTORY, host.release, &event) &&
	    cpu_list_online(&online)) {
		AUTO(fd) int fd = event_open(&event, 1, online.end - 1, &err);
		if (fd >= 0)
			return event;
		log_warning("the kernel refuses %s: %s", event.data_source, strerror(-fd));
	}
	return data_event_of_faults(takes_all_faults);
}

/* Whether zeroed memory gets huge pages, of any size, without asking for them. */
static bool has_unasked_huge_pages(void)
{
	glob_t found;
	bool is_always = false;
	if (glob(THP_DIRECTORY "/{.,hugepages-*}/enabled", GLOB_BRACE, NULL, &found) != 0)
		return access("/sys/kernel/mm", F_OK) < 0; /* if it cannot be seen, assume so */
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char text[64];
		is_always |= strstr(read_word(AT_FDCWD, found.gl_pathv[i], text) ?: "[always]",
				    "[always]") != NULL;
	}
	globfree(&found);
	return is_always;
}

static void set_number(struct wick_profile *profile, const char *key, size_t number)
{
	char text[24];
	snprintf(text, sizeof(text), "%zu", number);
	wick_fact_set(profile, key, text);
}

void data_event_describe(const struct event *event, struct wick_profile *profile)
{
	wick_fact_set(profile, DATA_FACT, event->data_source);
	if (!event->takes_all)
		return;
	/* Fault-around and large folios stop at the end of one page table. */
	size_t page = getpagesize(), table = page / sizeof(uint64_t) * page;
	set_number(profile, DATA_FACT_FILE_REACH, table);
	set_number(profile, DATA_FACT_ZERO_REACH, has_unasked_huge_pages() ? table : page);
}

void data_event_reconcile(struct wick_profile *profile, int64_t faults)
{
	/* Each exec takes a few sampled faults, and a few for its arguments that raise no event. */
	int64_t usual = UNSEEN_ALLOWANCE + 2 * wick_fact_count(profile, "end.exec");
	int64_t unseen =
		faults - wick_fact_count(profile, "end.") - wick_fact_count(profile, "lost.");
	log_debug("%" PRId64 " of the command's %" PRId64 " page faults raised no event", unseen,
		  faults);
	if (unseen > usual)
		wick_fact_add(profile, DATA_FACT_UNSEEN, unseen);
}
