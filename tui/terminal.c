#include "terminal.h"

#include <ncurses.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "util/clock.h"

/* ncurses would wait a second to tell Escape from the start of a key's sequence. */
#define ESCAPE_DELAY_MSEC 25
/* A paste comes in one burst. This is in case the mark of its end is lost. */
#define PASTE_PAUSE_MAX_USEC USEC_PER_SEC

static SCREEN *screen;
/* ncurses is loaded on first need, which rules out its variables, such as stdscr and COLS. */
static WINDOW *window;
static attr_t attributes[STYLE_COLOURS];
static volatile sig_atomic_t parting_signal;
static struct sigaction ncurses_suspension;
static uint64_t pasting_until_usec;

/*
 * The terminal's own background stays. Where there are 256 colours these are mid-tones, which
 * read on white as well as on black; the basic yellow does not.
 */
static const struct {
    short rich, basic;
    attr_t plain;
} palette[STYLE_COLOURS] = {
    [STYLE_PLAIN] = {-1, -1},
    [STYLE_FAINT] = {244, -1, A_DIM},
    [STYLE_GOOD] = {71, COLOR_GREEN},
    [STYLE_WARNING] = {172, COLOR_YELLOW},
    [STYLE_BAD] = {167, COLOR_RED, A_BOLD},
    [STYLE_ACCENT] = {32, COLOR_CYAN},
    [STYLE_CHANGE] = {134, COLOR_MAGENTA},
    [STYLE_NETWORK] = {30, COLOR_CYAN},
    [STYLE_SELECTED] = {231, -1, A_REVERSE},
};

#define SELECTED_BACKGROUND 25

static void prepare_styles(void)
{
    const char *no_colour = getenv("NO_COLOR");
    bool coloured = !(no_colour && *no_colour) && has_colors() && start_color() != ERR &&
                    use_default_colors() != ERR;
    /* With more, the numbers would be red, green and blue themselves. */
    bool rich = coloured && tigetnum("colors") == 256;

    for (int style = 0; style < STYLE_COLOURS; style++) {
        int colour = rich ? palette[style].rich : palette[style].basic;

        attributes[style] = palette[style].plain;
        if (!coloured || colour < 0)
            continue;
        init_pair((short)style, (short)colour, style == STYLE_SELECTED ? SELECTED_BACKGROUND : -1);
        attributes[style] = (attr_t)COLOR_PAIR(style);
    }
}

/* Has the terminal put marks around pasted text, or no longer. Safe in a signal handler. */
static void mark_pastes(bool marked)
{
    const char *sequence = marked ? "\033[?2004h" : "\033[?2004l";

    if (write(STDOUT_FILENO, sequence, strlen(sequence)) < 0)
        return;
}

/* ncurses's handler returns once we are continued. */
static void on_suspension(int number)
{
    int saved = errno;

    mark_pastes(false);
    ncurses_suspension.sa_handler(number);
    mark_pastes(true);
    errno = saved;
}

static void watch_pastes(void)
{
    define_key("\033[200~", KEY_PASTE_BEGIN);
    define_key("\033[201~", KEY_PASTE_END);
    mark_pastes(true);
    sigaction(SIGTSTP, NULL, &ncurses_suspension);

    struct sigaction wrapped = ncurses_suspension;

    wrapped.sa_handler = on_suspension;
    if (ncurses_suspension.sa_handler != SIG_IGN && ncurses_suspension.sa_handler != SIG_DFL)
        sigaction(SIGTSTP, &wrapped, NULL);
}

static void on_parting(int number)
{
    parting_signal = number;
}

static void on_child(int number)
{
}

/* Not safe in a handler, but the process is lost anyway, and the user's shell is not. */
static void on_crash(int number)
{
    mark_pastes(false);
    endwin();
    raise(number);
}

/* What is ignored stays so. A second signal of a kind has its usual effect. */
static void catch_signal(int number, void (*handler)(int))
{
    struct sigaction before;

    if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = (int)SA_RESETHAND},
                  NULL);
}

/* ncurses itself sees to SIGTSTP and SIGWINCH. */
static void catch_signals(void)
{
    static const int partings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                   SIGUSR2, SIGALRM, SIGPIPE, SIGXCPU};
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

    for (size_t i = 0; i < ARRAY_SIZE(partings); i++)
        catch_signal(partings[i], on_parting);
    for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
        catch_signal(crashes[i], on_crash);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child, .sa_flags = SA_RESTART}, NULL);
}

int terminal_open(struct error *error)
{
    const char *type = getenv("TERM");

    catch_signals();
    screen = newterm(NULL, stdout, stdin);
    window = screen && tigetstr("cup") ? newwin(0, 0, 0, 0) : NULL;
    if (screen && !window)
        terminal_close();
    if (!screen)
        return error_set(error, -ENOTTY,
                         "cannot draw on a terminal of type '%s'; try TERM=xterm-256color, or pipe "
                         "the output for a snapshot",
                         type ? type : "");
    cbreak();
    noecho();
    curs_set(0);
    keypad(window, true);
    nodelay(window, true);
    /* Else a frame is abandoned half drawn whenever a key is waiting. */
    typeahead(-1);
    set_escdelay(ESCAPE_DELAY_MSEC);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
    prepare_styles();
    watch_pastes();
    return 0;
}

void terminal_close(void)
{
    if (window)
        mark_pastes(false);
    endwin();
    delscreen(pointer_take(&screen));
    if (parting_signal)
        raise(parting_signal);
}

void terminal_size(int *width, int *height)
{
    *width = getmaxx(window);
    *height = getmaxy(window);
}

/* Draws the spots that share the first one's style, and returns how many they are. */
static int show_run(const struct spot *spots, int most, int x, int y)
{
    uint8_t style = spots->style;
    wchar_t run[256];
    int length = 0, count = 0;

    for (; count < most && spots[count].style == style; count++) {
        const wchar_t *characters = spots[count].characters;

        if (characters[0] && (size_t)length + ARRAY_SIZE(spots->characters) > ARRAY_SIZE(run))
            break;
        for (size_t i = 0; i < ARRAY_SIZE(spots->characters) && characters[i]; i++)
            run[length++] = characters[i];
    }
    wattrset(window, (int)(attributes[style % STYLE_BOLD] | (style & STYLE_BOLD ? A_BOLD : 0) |
                           (style & STYLE_REVERSE ? A_REVERSE : 0)));
    mvwaddnwstr(window, y, x, run, length);
    return count;
}

void terminal_show(const struct canvas *canvas)
{
    for (int y = 0; y < canvas->height; y++)
        for (int x = 0; x < canvas->width;)
            x += show_run(&canvas->spots[y * canvas->width + x], canvas->width - x, x, y);
    wrefresh(window);
}

void terminal_repaint(void)
{
    clearok(window, true);
}

void terminal_discard_input(void)
{
    flushinp();
}

static bool read_input(struct input *input)
{
    MEVENT mouse;

    for (int key; (key = wgetch(window)) != ERR;) {
        uint64_t now = clock_now_usec();

        *input = (struct input){key, .pasted = key == KEY_PASTE_BEGIN || now < pasting_until_usec};
        if (input->pasted)
            pasting_until_usec = key == KEY_PASTE_END ? 0 : now + PASTE_PAUSE_MAX_USEC;
        if (input->pasted && key != KEY_RESIZE)
            return true;
        if (key == '\r' || key == KEY_ENTER)
            input->key = '\n';
        if (key == 127 || key == '\b')
            input->key = KEY_BACKSPACE;
        if (key != KEY_MOUSE)
            return true;
        if (getmouse(&mouse) != OK)
            continue;
        *input = (struct input){KEY_MOUSE, mouse.x, mouse.y};
        if (mouse.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
            input->key = mouse.bstate & BUTTON4_PRESSED ? KEY_WHEEL_UP : KEY_WHEEL_DOWN;
        if (mouse.bstate & (BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED))
            return true;
    }
    return false;
}

int terminal_wait(struct input *input, uint64_t deadline_usec)
{
    struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN};

    if (!parting_signal && read_input(input))
        return 1;
    if (!parting_signal)
        poll(&keyboard, 1, clock_msec_until(deadline_usec));
    /* Where SIGHUP is ignored, a terminal that has gone shows only here. */
    if (parting_signal || keyboard.revents & (POLLHUP | POLLERR | POLLNVAL))
        return -ESHUTDOWN;
    return read_input(input);
}
