/** @file Live memory does not add up over windows: each host's last window alone has a say. */
#pragma once
#include "userspace/profile/kinds.h"
#include "userspace/profile/model.h"

struct levels {
	VEC(struct latest {
		uint64_t host; /* a hash of its name */
		int64_t end_ns;
		struct wick_profile *profile; /* only levels, and no time or counters */
	})
	by_host;
};

/** Take the levels out of `profile`, and keep them if they are the latest. @return 0 or -ENOMEM. */
int levels_take(struct levels *levels, struct wick_profile *profile, int64_t end_ns);
void levels_drop(struct levels *levels);
