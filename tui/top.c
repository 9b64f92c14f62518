/* The terminal, and the loop that keeps it up to date. */
#include "halter/top.h"

#include <locale.h>
#include <ncurses.h>
#include <poll.h>
#include <sys/resource.h>

#include "keys.h"
#include "util/clock.h"
#include "view.h"

#define REFRESH_USEC (250 * USEC_PER_MSEC)
#define SNAPSHOT_WIDTH 140

static int print_snapshot(const struct model *model, struct error *error)
{
    cleanup_buffer struct buffer text = {0};

    view_draw(&(struct canvas){.text = &text, .width = SNAPSHOT_WIDTH}, model);
    if (text.failed)
        return error_memory(error);
    return fputs(text.data, stdout) < 0 ? error_errno(error, "cannot write the output") : 0;
}

/* Where SIGHUP is ignored, a terminal that has gone shows only as input that is always at its end.
 */
static bool terminal_is_gone(void)
{
    struct pollfd input = {.fd = STDIN_FILENO};

    return poll(&input, 1, 0) > 0;
}

static int interact(struct model *model, struct error *error)
{
    uint64_t due = clock_now_usec() + REFRESH_USEC;
    int r = 0;

    while (r == 0 && !terminal_is_gone()) {
        erase();
        view_draw(&(struct canvas){.width = COLS, .height = LINES}, model);
        timeout(clock_msec_until(due));

        const struct binding *binding = binding_find(getch());

        if (binding && !binding->act)
            break;
        if (binding)
            binding->act(model);
        if (clock_now_usec() >= due) {
            r = model_refresh(model, error);
            due = clock_now_usec() + REFRESH_USEC;
        }
    }
    return r;
}

/* ncurses itself restores the terminal on SIGINT, SIGTERM and SIGTSTP. */
static int run_on_terminal(struct model *model, struct error *error)
{
    SCREEN *screen = newterm(NULL, stdout, stdin);

    if (!screen)
        return error_set(error, -ENOTTY, "cannot drive this terminal; try TERM=xterm-256color");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    canvas_prepare_styles();

    int r = interact(model, error);

    endwin();
    delscreen(screen);
    return r;
}

int top_run(const struct store *store, struct record *chosen, struct error *error)
{
    CLEANUP(model_free) struct model model = {.store = store};
    int r = chosen ? model_pin(&model, chosen, error) : 0;
    struct rlimit files;

    /* Each live job's record takes three descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    setlocale(LC_CTYPE, "");
    if (r == 0)
        r = model_refresh(&model, error);
    if (r < 0)
        return r;
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return run_on_terminal(&model, error);
    return print_snapshot(&model, error);
}
