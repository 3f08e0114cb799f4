/** @file The screen of `wick top`, and what its keys do. */
#pragma once
#include <stdio.h>

#include "userspace/ui/terminal.h"
#include "userspace/ui/top_model.h"

enum top_pane {
	PANE_FUNCTIONS,
	PANE_PROCESSES,
	PANE_COUNT,
};

/** All zeros is the first screen. */
struct top_screen {
	struct top_choice choice;
	struct top_model model;
	const char *problem; /**< Shown in place of the lists; or NULL. */
	bool is_paused, is_typing;
	enum top_pane focus;
	struct top_cursor {
		size_t row, first_shown, page;
		uint64_t follows; /* the hash of the row that it stays on as ranks change; or 0 */
	} cursors[PANE_COUNT];
};

enum top_action {
	TOP_REDRAW,
	TOP_REFILL, /**< The choice has changed. */
	TOP_QUIT,
};

enum top_action top_screen_press(struct top_screen *screen, int key);
void top_screen_draw(struct top_screen *screen, struct screen_size size, FILE *out);
void top_screen_drop(struct top_screen *screen);
