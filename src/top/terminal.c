#include "top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "report/text/styled.h"

#define ESCAPE_DELAY_MS 25

enum {
	PAIR_ALERT = 1,
	PAIR_CAUTION,
	PAIR_CALM,
	PAIR_ACCENT,
	PAIR_HEADING,
	PAIR_SELECTED,
};

/* Signal handlers need it, so it cannot be passed around. */
static struct {
	SCREEN *screen;
	bool color;
	char *locale_before;
	struct termios modes_before;
	char *leave_screen; /* the bytes that undo what curses did */
	int signal_pipe[2];
} terminal;

/* It may run on any thread, so the main loop does the work. */
static void on_event_signal(int number)
{
	int saved = errno;
	unsigned char byte = number;
	G_GNUC_UNUSED ssize_t written = write(terminal.signal_pipe[1], &byte, 1);
	errno = saved;
}

static void on_fatal_signal(int number)
{
	G_GNUC_UNUSED ssize_t written =
		write(STDOUT_FILENO, terminal.leave_screen, strlen(terminal.leave_screen));
	tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes_before);
	signal(number, SIG_DFL);
	raise(number);
}

static const int event_signals[] = { SIGWINCH, SIGTSTP, SIGCONT, 0 };
static const int fatal_signals[] = { SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,  SIGFPE,
				     SIGSEGV, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, 0 };

/* Leaves alone the signals that someone else handles or ignores. */
static void swap_handlers(const int *signals, sighandler_t from, sighandler_t to)
{
	for (; *signals; signals++) {
		struct sigaction action;
		if (sigaction(*signals, NULL, &action) == 0 && action.sa_handler == from)
			sigaction(*signals,
				  &(struct sigaction){ .sa_handler = to, .sa_flags = SA_RESTART },
				  NULL);
	}
}

static void start_colors(void)
{
	start_color();
	short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
	init_pair(PAIR_ALERT, COLOR_RED, background);
	init_pair(PAIR_CAUTION, COLOR_YELLOW, background);
	init_pair(PAIR_CALM, COLOR_GREEN, background);
	init_pair(PAIR_ACCENT, COLOR_CYAN, background);
	init_pair(PAIR_HEADING, COLOR_BLACK, COLOR_GREEN);
	init_pair(PAIR_SELECTED, COLOR_BLACK, COLOR_CYAN);
}

static const char *capability(const char *name)
{
	return tigetstr(name) ?: "";
}

int terminal_open(bool color, struct error *err)
{
	if (pipe2(terminal.signal_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_errno(err, -errno, "preparing the terminal");
	tcgetattr(STDIN_FILENO, &terminal.modes_before);
	terminal.locale_before = g_strdup(setlocale(LC_CTYPE, NULL));
	setlocale(LC_CTYPE, "");

	/* First, or curses would install handlers of its own, which are not safe with threads. */
	swap_handlers(event_signals, SIG_DFL, on_event_signal);
	terminal.screen = newterm(NULL, stdout, stdin);
	if (!terminal.screen || !*capability("cup")) {
		terminal_close();
		return error_set(err, -ENOTTY,
				 "TERM=%s has no full-screen mode here; try TERM=xterm",
				 g_getenv("TERM") ?: "");
	}
	terminal.leave_screen = g_strconcat(capability("sgr0"), capability("cnorm"),
					    capability("rmkx"), capability("rmcup"), NULL);
	swap_handlers(fatal_signals, SIG_DFL, on_fatal_signal);

	cbreak();
	noecho();
	nonl();
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	terminal.color = color && has_colors();
	if (terminal.color)
		start_colors();
	return 0;
}

void terminal_close(void)
{
	if (terminal.screen) {
		endwin();
		delscreen(terminal.screen);
		terminal.screen = NULL;
	}
	swap_handlers(fatal_signals, on_fatal_signal, SIG_DFL);
	swap_handlers(event_signals, on_event_signal, SIG_DFL);
	close(terminal.signal_pipe[0]);
	close(terminal.signal_pipe[1]);
	setlocale(LC_CTYPE, terminal.locale_before);
	g_clear_pointer(&terminal.locale_before, g_free);
	g_clear_pointer(&terminal.leave_screen, g_free);
}

int terminal_signal_fd(void)
{
	return terminal.signal_pipe[0];
}

static void suspend(void)
{
	endwin();
	swap_handlers(event_signals, on_event_signal, SIG_DFL);
	raise(SIGTSTP);
	swap_handlers(event_signals, SIG_DFL, on_event_signal);
}

void terminal_handle_signals(void)
{
	unsigned char number;
	struct winsize size;

	while (read(terminal.signal_pipe[0], &number, 1) == 1) {
		if (number == SIGTSTP)
			suspend();
		else if (number == SIGCONT && !isendwin())
			endwin(); /* after a SIGSTOP: the next refresh sets every mode again */
	}
	if (isendwin())
		doupdate();
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	clearok(curscr, TRUE);
}

static int special_key(wint_t code)
{
	static const int keys[][2] = {
		{ KEY_ENTER, KEYBOARD_ENTER },	   { KEY_BACKSPACE, KEYBOARD_BACKSPACE },
		{ KEY_BTAB, KEYBOARD_BACK_TAB },   { KEY_UP, KEYBOARD_UP },
		{ KEY_DOWN, KEYBOARD_DOWN },	   { KEY_LEFT, KEYBOARD_LEFT },
		{ KEY_RIGHT, KEYBOARD_RIGHT },	   { KEY_PPAGE, KEYBOARD_PAGE_UP },
		{ KEY_NPAGE, KEYBOARD_PAGE_DOWN }, { KEY_HOME, KEYBOARD_HOME },
		{ KEY_END, KEYBOARD_END },	   { KEY_F(1), KEYBOARD_F1 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		if ((wint_t)keys[i][0] == code)
			return keys[i][1];
	}
	return KEYBOARD_NONE;
}

static int plain_key(wint_t c)
{
	if (c == '\r' || c == '\n')
		return KEYBOARD_ENTER;
	return c == 0x7f || c == '\b' ? KEYBOARD_BACKSPACE : (int)c;
}

int terminal_read_key(void)
{
	int key = KEYBOARD_NONE, kind;
	wint_t code;

	while (key == KEYBOARD_NONE && (kind = get_wch(&code)) != ERR)
		key = kind == KEY_CODE_YES ? special_key(code) : plain_key(code);
	return key;
}

int terminal_width(void)
{
	return COLS;
}

int terminal_height(void)
{
	return LINES;
}

bool terminal_has_unicode(void)
{
	return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

static attr_t attributes(enum bar bar, enum style style)
{
	static const attr_t colored[STYLE_COUNT] = {
		[STYLE_BOLD] = A_BOLD,
		[STYLE_DIM] = A_DIM,
		[STYLE_ALERT] = A_BOLD | COLOR_PAIR(PAIR_ALERT),
		[STYLE_CAUTION] = COLOR_PAIR(PAIR_CAUTION),
		[STYLE_CALM] = COLOR_PAIR(PAIR_CALM),
		[STYLE_ACCENT] = COLOR_PAIR(PAIR_ACCENT),
	};
	attr_t bold = style == STYLE_BOLD || style == STYLE_ALERT ? A_BOLD : A_NORMAL;

	if (bar == BAR_SELECTED)
		return terminal.color ? COLOR_PAIR(PAIR_SELECTED) : A_REVERSE;
	if (bar == BAR_HEADING && terminal.color)
		return COLOR_PAIR(bold ? PAIR_SELECTED : PAIR_HEADING);
	if (bar == BAR_HEADING)
		return A_UNDERLINE | bold;
	return terminal.color ? colored[style] : bold;
}

void terminal_begin(void)
{
	erase();
}

/* What the terminal cannot show keeps its room, so that columns stay straight. */
static void put_character(gunichar c, int width)
{
	wchar_t wide = (wchar_t)c;

	if (wcwidth(wide) == width) {
		addnwstr(&wide, 1);
		return;
	}
	for (int i = 0; i < width; i++)
		addch('?');
}

void terminal_line(int y, enum bar bar, const char *text)
{
	g_autofree char *clipped = styled_clip(text, COLS);

	if (move(y, 0) == ERR)
		return;
	attrset(attributes(bar, STYLE_PLAIN));
	for (const char *p = clipped; *p; p = g_utf8_next_char(p)) {
		gunichar c = g_utf8_get_char(p);
		if (style_of_mark(c) == STYLE_NONE)
			put_character(c, styled_char_width(c));
		else
			attrset(attributes(bar, style_of_mark(c)));
	}
	attrset(attributes(bar, STYLE_PLAIN));
	for (int x = styled_width(clipped); x < COLS; x++)
		addch(' ');
}

void terminal_show(int cursor_x)
{
	curs_set(cursor_x >= 0);
	move(LINES - 1, CLAMP(cursor_x, 0, COLS - 1));
	refresh();
}

void terminal_repaint(void)
{
	redrawwin(stdscr);
}
