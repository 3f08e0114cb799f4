#include "userspace/ui/terminal.h"

#include <sys/ioctl.h>

#include "base/file.h"
#include "base/text.h"

/* The alternate screen, no cursor, and no wrapping, which spares measuring any text. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m\033[?7h\033[?25h\033[?1049l"

int terminal_check(struct wick_error *err)
{
	if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
	    strcmp(getenv("TERM") ?: "", "dumb") != 0)
		return 0;
	return error_set(err, -ENOTTY,
			 "this needs a terminal; 'wick record' prints the hottest functions once");
}

void terminal_enter(struct terminal *terminal)
{
	if (!terminal->is_entered && tcgetattr(STDIN_FILENO, &terminal->saved) < 0)
		return;
	terminal->is_entered = true;
	struct termios raw = terminal->saved;
	raw.c_lflag &= ~(ICANON | ECHO | IEXTEN);
	raw.c_iflag &= ~(ICRNL | IXON);
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	raw.c_cc[VQUIT] = _POSIX_VDISABLE; /* it would leave the terminal like this */
	tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	file_write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
}

void terminal_leave(struct terminal *terminal)
{
	if (!EXCHANGE(terminal->is_entered, false))
		return;
	file_write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal->saved);
}

struct screen_size terminal_size(void)
{
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct screen_size){ size.ws_row ?: 24, size.ws_col ?: 80 };
}

int terminal_decode_key(const char *bytes, size_t size, size_t *used)
{
	static const struct {
		const char *tail;
		enum key key;
	} sequences[] = { { "A", KEY_UP },   { "B", KEY_DOWN },	    { "C", KEY_RIGHT },
			  { "D", KEY_LEFT }, { "5~", KEY_PAGE_UP }, { "6~", KEY_PAGE_DOWN },
			  { "H", KEY_HOME }, { "1~", KEY_HOME },    { "F", KEY_END },
			  { "4~", KEY_END }, { "Z", KEY_TAB } };
	*used = 1;
	if (*bytes != KEY_ESCAPE || size < 3 || (bytes[1] != '[' && bytes[1] != 'O'))
		return *bytes == '\n'	? KEY_ENTER
		       : *bytes == '\b' ? KEY_BACKSPACE
					: (uint8_t)*bytes;
	/* Parameters, and then one byte from '@' on. */
	for (*used = 3; *used < size && (uint8_t)bytes[*used - 1] < '@';)
		++*used;
	for (size_t i = 0; i < ARRAY_LEN(sequences); i++)
		if (strlen(sequences[i].tail) == *used - 2 &&
		    !memcmp(bytes + 2, sequences[i].tail, *used - 2))
			return sequences[i].key;
	return KEY_UNKNOWN;
}
