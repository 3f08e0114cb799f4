/** @file Take the stacks and labels of what lasts, such as a live allocation, into the next window.
 */
#pragma once
#include "userspace/capture/window.h"
#include "userspace/profile/import.h"

struct carrier {
	struct window *from, *to; /* `from` is not yet closed, and ends at `to->start_ns` */
	struct importer importer;
};

struct carrier carrier_begin(struct window *from, struct window *to);
/** The same place in the next window, even if its process has gone. Errors are passed on. */
struct place carry(struct carrier *carrier, struct place place);
/** Keep open the files that the carried frames get their names from. */
void carrier_end(struct carrier *carrier);
