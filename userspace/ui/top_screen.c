#include "userspace/ui/top_screen.h"

#include <inttypes.h>

#include "userspace/query/units.h"

#define PLAIN "\033[0m"
#define BOLD "\033[1m"
#define DIM "\033[2m"
#define REVERSE "\033[7m"
#define HEADING "\033[1;4m"

enum {
	BAR_WIDTH = 10,
	LEAST_COLUMNS_FOR_BARS = 70,
};

static top_rows *rows_of(struct top_screen *screen, enum top_pane pane)
{
	return pane == PANE_PROCESSES ? &screen->model.processes : &screen->model.functions;
}

static char *filter_of(struct top_screen *screen)
{
	return screen->focus == PANE_PROCESSES ? screen->choice.process_filter
					       : screen->choice.function_filter;
}

static uint64_t row_hash(const struct top_row *row)
{
	return hash_word(hash_bytes(row->name, strlen(row->name)), row->pid) | 1;
}

static void move_cursor(struct top_screen *screen, ssize_t rows)
{
	struct top_cursor *cursor = &screen->cursors[screen->focus];
	const top_rows *list = rows_of(screen, screen->focus);
	if (!list->count)
		return;
	cursor->row = CLAMP((ssize_t)cursor->row + rows, 0, (ssize_t)list->count - 1);
	cursor->follows = cursor->row ? row_hash(&list->items[cursor->row]) : 0;
}

static enum top_action restart_list(struct top_screen *screen, enum top_pane pane)
{
	screen->cursors[pane] = screen->cursors[PANE_FUNCTIONS] = (struct top_cursor){ 0 };
	return TOP_REFILL;
}

static void drop_callees(struct top_choice *choice, size_t kept)
{
	while (choice->callees.count > kept)
		free(choice->callees.items[--choice->callees.count]);
}

static enum top_action type_into_filter(struct top_screen *screen, int key)
{
	char *filter = filter_of(screen);
	size_t length = strlen(filter);
	screen->is_typing = key != KEY_ENTER && key != KEY_ESCAPE;
	if (key == KEY_ESCAPE)
		length = 0;
	else if (key == KEY_BACKSPACE)
		while (length && (filter[--length] & 0xc0) == 0x80)
			;
	else if (key >= ' ' && key < KEY_UNKNOWN && length + 1 < TOP_FILTER_SIZE)
		filter[length++] = (char)key;
	filter[length] = '\0';
	return restart_list(screen, screen->focus);
}

static enum top_action go_in(struct top_screen *screen)
{
	const top_rows *list = rows_of(screen, screen->focus);
	size_t position = screen->cursors[screen->focus].row;
	if (position >= list->count || list->items[position].is_root)
		return TOP_REDRAW;
	if (screen->focus == PANE_PROCESSES) {
		screen->choice.pid = list->items[position].pid;
	} else {
		char *name = strdup(list->items[position].name);
		if (name && vec_push(&screen->choice.callees, name) < 0)
			free(name);
	}
	return restart_list(screen, EXCHANGE(screen->focus, PANE_FUNCTIONS));
}

static enum top_action go_back(struct top_screen *screen)
{
	struct top_choice *choice = &screen->choice;
	if (choice->callees.count)
		drop_callees(choice, choice->callees.count - 1);
	else if (*choice->function_filter)
		*choice->function_filter = '\0';
	else if (!EXCHANGE(choice->pid, 0))
		*choice->process_filter = '\0';
	return restart_list(screen, PANE_FUNCTIONS);
}

static ssize_t rows_moved_by(int key, ssize_t page)
{
	switch (key) {
	case KEY_UP:
		return -1;
	case KEY_DOWN:
		return 1;
	case KEY_PAGE_UP:
		return -page;
	case KEY_PAGE_DOWN:
		return page;
	case KEY_HOME:
		return -INT32_MAX;
	case KEY_END:
		return INT32_MAX;
	default:
		return 0;
	}
}

enum top_action top_screen_press(struct top_screen *screen, int key)
{
	struct top_choice *choice = &screen->choice;
	if (screen->is_typing)
		return type_into_filter(screen, key);
	switch (key) {
	case 'q':
		return TOP_QUIT;
	case KEY_ENTER:
	case KEY_RIGHT:
		return go_in(screen);
	case KEY_ESCAPE:
	case KEY_LEFT:
	case KEY_BACKSPACE:
		return go_back(screen);
	case KEY_TAB:
		screen->focus = (screen->focus + 1) % PANE_COUNT;
		return TOP_REDRAW;
	case '/':
		screen->is_typing = true;
		drop_callees(choice, 0);
		choice->pid = screen->focus == PANE_PROCESSES ? 0 : choice->pid;
		return TOP_REFILL;
	case ' ':
		screen->is_paused = !screen->is_paused;
		return TOP_REFILL;
	case 's':
		choice->by_total = !choice->by_total;
		return restart_list(screen, PANE_FUNCTIONS);
	case 'k':
		choice->hides_kernel = !choice->hides_kernel;
		return TOP_REFILL;
	case 't':
		choice->type_steps++;
		return restart_list(screen, PANE_PROCESSES);
	default:
		move_cursor(screen,
			    rows_moved_by(key, (ssize_t)screen->cursors[screen->focus].page));
		return TOP_REDRAW;
	}
}

struct painter {
	struct top_screen *screen;
	struct screen_size size;
	FILE *out;
	int row;
};

/* A style reaches the edge only over spaces. */
static void start_line(struct painter *painter, const char *style)
{
	fprintf(painter->out, "\033[%d;1H" PLAIN "\033[K", ++painter->row);
	if (*style)
		fprintf(painter->out, "%s%*s\r", style, painter->size.columns, "");
}

static double percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Time reads as a share of one CPU, as in top(1). */
static struct short_text rate_text(const struct top_model *model, int64_t value)
{
	double seconds = (double)MAX(model->result.sides[SIDE_MAIN].covered_ns, 1) / 1e9;
	struct unit_size size = unit_size_of(model->tree.unit);
	struct short_text text;
	if (sample_type_is_level(model->tree.type))
		return value_text((double)value, model->tree.unit);
	if (size.quantity == QUANTITY_TIME)
		snprintf(text.text, sizeof(text.text), "%.1f%%",
			 (double)value * size.factor / 1e7 / seconds);
	else
		snprintf(text.text, sizeof(text.text), "%.40s/s",
			 value_text((double)value / seconds, model->tree.unit).text);
	return text;
}

static void draw_bar(struct painter *painter, double share)
{
	if (painter->size.columns < LEAST_COLUMNS_FOR_BARS)
		return;
	int length = (int)(CLAMP(share, 0, 100) * BAR_WIDTH / 100 + 0.5);
	fprintf(painter->out, "%-*.*s  ", BAR_WIDTH, length, "||||||||||");
}

static void draw_heading(struct painter *painter, const char *numbers, const char *name)
{
	start_line(painter, HEADING);
	fprintf(painter->out, "%s%*s%s", numbers,
		painter->size.columns < LEAST_COLUMNS_FOR_BARS ? 0 : BAR_WIDTH + 2, "", name);
}

static const char *colour_of(enum wick_frame_kind kind)
{
	switch (kind) {
	case WICK_FRAME_KERNEL:
		return "\033[36m";
	case WICK_FRAME_SYNTHETIC:
		return DIM;
	case WICK_FRAME_RUNTIME:
	case WICK_FRAME_GO:
		return "\033[32m";
	case WICK_FRAME_NATIVE:
		break;
	}
	return "";
}

static void draw_row(struct painter *painter, enum top_pane pane, const struct top_row *row,
		     bool is_chosen)
{
	const struct top_screen *screen = painter->screen;
	const struct top_model *model = &screen->model;
	bool lists_callers = pane == PANE_FUNCTIONS && screen->choice.callees.count;
	double self = percent(row->self, model->total);
	double total = percent(row->total, lists_callers ? model->callee_total : model->total);
	start_line(painter, is_chosen ? REVERSE : "");
	if (pane == PANE_PROCESSES)
		fprintf(painter->out, "%8" PRId64 " %10s  ", row->pid,
			rate_text(model, row->total).text);
	else if (lists_callers)
		fprintf(painter->out, "%7.1f%% %10s  ", total, rate_text(model, row->total).text);
	else
		fprintf(painter->out, "%7.1f%% %9.1f%%  ", self, total);
	draw_bar(painter, pane == PANE_FUNCTIONS && !lists_callers && !screen->choice.by_total
				  ? self
				  : total);
	if (!is_chosen && !*(getenv("NO_COLOR") ?: ""))
		fputs(colour_of(row->kind), painter->out);
	fputs(row->kind == WICK_FRAME_KERNEL ? "[k] " : "", painter->out);
	text_print(painter->out, row->name);
}

static void draw_rows(struct painter *painter, enum top_pane pane, int height)
{
	struct top_screen *screen = painter->screen;
	struct top_cursor *cursor = &screen->cursors[pane];
	const top_rows *list = rows_of(screen, pane);
	for (size_t i = 0; cursor->follows && i < list->count; i++)
		if (row_hash(&list->items[i]) == cursor->follows)
			cursor->row = i;
	cursor->page = MAX(height, 1);
	cursor->row = MIN(cursor->row, MAX(list->count, 1) - 1);
	cursor->first_shown =
		CLAMP(cursor->first_shown, cursor->row + 1 - MIN(cursor->page, cursor->row + 1),
		      cursor->row);
	for (size_t i = cursor->first_shown; height-- > 0; i++) {
		if (i < list->count)
			draw_row(painter, pane, &list->items[i],
				 i == cursor->row && pane == screen->focus);
		else
			start_line(painter, "");
		if (!i && !list->count)
			fputs(DIM "   no samples", painter->out);
	}
}

static void draw_status(struct painter *painter)
{
	const struct top_screen *screen = painter->screen;
	const struct top_model *model = &screen->model;
	const struct query_side *side = &model->result.sides[SIDE_MAIN];
	int64_t complete = side->stack_count;
	vec_each(end, &side->cut_stacks)
		complete -= end->count;
	fputs("  ", painter->out);
	text_print(painter->out, model->tree.type);
	fprintf(painter->out,
		" %s  last %.0f s: %" PRId64 " samples, %d%% complete, %" PRId64 " lost%s",
		rate_text(model, model->total).text, (double)side->covered_ns / 1e9,
		side->stack_count,
		side->stack_count ? (int)percent(complete, side->stack_count) : 100,
		wick_fact_count(side->profile, "lost."),
		screen->is_paused ? "  " REVERSE " PAUSED " : "");
}

static void draw_filter(struct painter *painter, const char *filter)
{
	if (!*filter)
		return;
	fputs(" matching ", painter->out);
	text_print(painter->out, filter);
}

static void draw_lists(struct painter *painter)
{
	const struct top_screen *screen = painter->screen;
	const struct top_choice *choice = &screen->choice;
	int room = painter->size.rows - 5; /* the status, two headings, a gap and the keys */
	int for_processes = CLAMP(room / 3, 1, 12);
	draw_heading(painter, "     PID       RATE  ", "PROCESS");
	if (choice->pid)
		fputs(" (this one only)", painter->out);
	else
		draw_filter(painter, choice->process_filter);
	draw_rows(painter, PANE_PROCESSES, for_processes);
	start_line(painter, "");
	if (choice->callees.count) {
		draw_heading(painter, "   SHARE       RATE  ", "CALLERS OF ");
		for (size_t i = choice->callees.count; i--;) {
			text_print(painter->out, choice->callees.items[i]);
			fputs(i ? " > " : "", painter->out);
		}
	} else {
		draw_heading(painter,
			     choice->by_total ? "    SELF     *TOTAL  " : "   *SELF      TOTAL  ",
			     choice->hides_kernel ? "USER FUNCTION" : "FUNCTION");
		draw_filter(painter, choice->function_filter);
	}
	draw_rows(painter, PANE_FUNCTIONS, room - for_processes);
}

static void draw_keys(struct painter *painter)
{
	struct top_screen *screen = painter->screen;
	bool is_on_processes = screen->focus == PANE_PROCESSES;
	painter->row = painter->size.rows - 1;
	start_line(painter, "");
	if (screen->is_typing) {
		fprintf(painter->out, BOLD "%s: " PLAIN,
			is_on_processes ? "Process name or PID" : "Function name");
		text_print(painter->out, filter_of(screen));
		fputs(REVERSE " " PLAIN, painter->out);
		return;
	}
	const char *const keys[][2] = {
		{ "q", "quit" },
		{ "/", "filter" },
		{ "Enter", is_on_processes ? "only" : "callers" },
		{ "Esc", "back" },
		{ "Tab", "pane" },
		{ "s", "sort" },
		{ "k", "kernel" },
		{ "Space", "pause" },
		{ "t", "type" },
	};
	const struct wick_profile *profile = screen->model.result.sides[SIDE_MAIN].profile;
	for (size_t i = 0; i < ARRAY_LEN(keys) - !(profile && profile->types.count > 2); i++)
		fprintf(painter->out, BOLD "%s" PLAIN " %s  ", keys[i][0], keys[i][1]);
}

void top_screen_draw(struct top_screen *screen, struct screen_size size, FILE *out)
{
	struct painter painter = { screen, size, out };
	start_line(&painter, "");
	fputs(BOLD "wick top" PLAIN, out);
	if (screen->problem) {
		fputs("  ", out);
		text_print(out, screen->problem);
		fputs("\033[J", out);
	} else {
		draw_status(&painter);
		draw_lists(&painter);
	}
	draw_keys(&painter);
}

void top_screen_drop(struct top_screen *screen)
{
	drop_callees(&screen->choice, 0);
	vec_free(&screen->choice.callees);
	top_model_drop(&screen->model);
}
