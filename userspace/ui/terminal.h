/** @file A whole-screen terminal, by the escape sequences that every current one understands. */
#pragma once
#include <termios.h>

#include "base/error.h"

/** Bytes stand for themselves. */
enum key {
	KEY_TAB = '\t',
	KEY_ENTER = '\r',
	KEY_ESCAPE = 0x1b,
	KEY_BACKSPACE = 0x7f,
	KEY_UNKNOWN = 0x100,
	KEY_UP,
	KEY_DOWN,
	KEY_RIGHT,
	KEY_LEFT,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_HOME,
	KEY_END,
};

/** On standard input and output. All zeros has not been entered. */
struct terminal {
	struct termios saved;
	bool is_entered;
};

struct screen_size {
	int rows, columns;
};

/** -ENOTTY unless both streams are a terminal that can do this. */
int terminal_check(struct wick_error *err);
void terminal_enter(struct terminal *terminal);
/** Put everything back as it was. */
void terminal_leave(struct terminal *terminal);
struct screen_size terminal_size(void);
/** The key that starts `bytes`, of which there is at least one. Sets `*used`. */
int terminal_decode_key(const char *bytes, size_t size, size_t *used);
