#include "fuzz.h"

#include <ftw.h>
#include <pwd.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include "policy/engine.h"
#include "record/batch.h"
#include "record/mask.h"
#include "util/file.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

const struct rule_context fuzz_context = {"/home/me", "/work", "/bin", "/nowhere"};
const struct tool_place fuzz_place = {"/home/me", (char *[]){"/work"}, 1};

static char folder[PATH_MAX];
static int real_output_fd = -1;

/* The real one might ask a name service about the `~user` of a pattern. */
struct passwd *getpwnam(const char *name)
{
    static struct passwd you = {.pw_dir = "/home/you"};

    return text_equal(name, "you") ? &you : NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *parent = getenv("TMPDIR");

    text_format(folder, sizeof(folder), "%s/halter-fuzz-XXXXXX", parent ? parent : "/tmp");
    require(mkdtemp(folder) && atexit(remove_folder) == 0);
    setenv("HOME", fuzz_context.home, true);
    setenv("XDG_CONFIG_HOME", folder, true);
    setenv("HALTER_STATE_DIR", folder, true);
    /* Else the order of its tables, and so the course of a run, would differ each time. */
    json_object_seed(1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_free char *input = calloc(1, size + 1);

    require(input);
    memcpy(input, data, size);
    fuzz(input, size);
    return 0;
}

/* Standard error may be closed, to keep halter's own messages out of the log. */
void fuzz_fail(const char *file, int line, const char *property)
{
    char text[512];

    text_format(text, sizeof(text), "%s:%d: this does not hold: %s", file, line, property);
    __sanitizer_report_error_summary(text);
    abort();
}

const char *fuzz_folder(void)
{
    return folder;
}

bool accepted(int r, struct error *error)
{
    require(r >= 0 || (r > -4096 && error->text[0]));
    error->text[0] = '\0';
    return r >= 0;
}

void *copy_exactly(const void *data, size_t size)
{
    void *copy = malloc(size);

    require(copy);
    return memcpy(copy, data, size);
}

char *take_line(char **rest)
{
    return *rest ? strsep(rest, "\n") : "";
}

bool same_bytes(const struct buffer *buffer, const char *bytes, size_t length)
{
    return buffer->length == length && memcmp(buffer_text(buffer), bytes, length) == 0;
}

void capture_begin(void)
{
    cleanup_close int fd = memfd_create("output", MFD_CLOEXEC);

    real_output_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    require(real_output_fd >= 0 && dup2(fd, STDOUT_FILENO) >= 0);
}

void capture_end(struct buffer *out)
{
    require(fflush(stdout) == 0 && lseek(STDOUT_FILENO, 0, SEEK_SET) == 0);
    require(fd_read_all(STDOUT_FILENO, out) == 0 && dup2(real_output_fd, STDOUT_FILENO) >= 0);
    fd_close(&real_output_fd);
}

void require_harmless(const struct buffer *text)
{
    const unsigned char *bytes = (const unsigned char *)buffer_text(text);
    cleanup_json json_t *as_utf8 = json_stringn(buffer_text(text), text->length);

    require(as_utf8);
    for (size_t i = 0; i < text->length; i++) {
        require((bytes[i] >= ' ' && bytes[i] != 0x7F) || bytes[i] == '\n' || bytes[i] == '\t');
        require(bytes[i] != 0xC2 || bytes[i + 1] >= 0xA0);
    }
}

json_t *require_json(const char *text, size_t length)
{
    json_t *value =
        json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);

    require(value);
    return value;
}

static void require_same_values(const struct options *a, const struct options *b,
                                const struct option_spec *option)
{
    for (; option->name; option++) {
        cleanup_strings struct strings of_a = {0};
        cleanup_strings struct strings of_b = {0};

        require(option_values(a, option, &of_a) == 0 && option_values(b, option, &of_b) == 0);
        require(of_a.count == of_b.count);
        for (size_t i = 0; i < of_a.count; i++)
            require(text_equal(of_a.items[i], of_b.items[i]));
    }
}

void require_same_options(const struct options *a, const struct options *b)
{
    require(memcmp(a->limits, b->limits, sizeof(a->limits)) == 0);
    require_same_values(a, b, option_table);
    require_same_values(a, b, match_table);
}

static const struct rules *sample_rules(void)
{
    static const char *const texts[] = {
        "deny if exec git push unless -n", "deny if connect 10.0.0.0/8 *:22",
        "kill if open ~/.ssh/**",          "warn process if write /etc/* over 1/1s",
        "freeze if delete **/.git/**",     "warn if connect /run/*.sock"};
    static struct rules rules;
    struct error error;

    while (rules.count < ARRAY_SIZE(texts))
        require(rules_add(&rules, texts[rules.count], &error) == 0);
    require(rules_resolve(&rules, &fuzz_context, &error) == 0);
    return &rules;
}

static void check_firing(void *userdata, const struct firing *firing)
{
    require(!firing->event || rule_matches(firing->rule, firing->event));
}

void consume_event(const struct event *event)
{
    struct engine *engine = engine_new(sample_rules(), check_firing, NULL);
    cleanup_buffer struct buffer out = {0};
    const struct rule *denier;

    require(engine && engine_update(engine) == 0);
    if (event_can_be_denied(event))
        require(engine_judge(engine, event, &denier) == 0);
    require(engine_event(engine, event) == 0);
    engine_free(engine);
    if (event->kind == EVENT_EXEC)
        mask_arguments(event->exec.arguments, event->exec.arguments_length, event->truncated, &out);
    buffer_clear(&out);
    require(batch_add_event(&out, event) == 0);
}
