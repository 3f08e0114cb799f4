/** @file `wick top`: a thread that owns the terminal, and shows the windows that it is handed. */
#pragma once
#include <wick/profile.h>

#include "base/error.h"

struct top;

/** Before any thread starts: it holds back the terminal's signals. */
int top_new(struct top **out, struct wick_error *err);
/* For a recorder's plan: `context` is the top. */

/** Take the terminal over. When the user quits, the process gets SIGTERM. */
int top_start(void *context, struct wick_error *err);
/** From any thread; `window` is lent for the call. */
int top_add_window(void *context, const struct wick_profile *window, struct wick_error *err);
/** Gives the terminal back. NULL is fine. */
void top_free(struct top *top);
DEFINE_DROP(top)
