#include "job/tools/tally.h"

#include <sodium.h>
#include <sys/file.h>
#include <time.h>

#include "policy/window.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

#define HASH_BYTES 16

struct key {
    char text[2 * HASH_BYTES + 1];
};

/* A name may be no name for a file, and a rule may have a secret in it. */
static struct key make_key(const char *text)
{
    unsigned char hash[HASH_BYTES];
    struct key key;

    crypto_generichash(hash, sizeof(hash), (const unsigned char *)text, strlen(text), NULL, 0);
    sodium_bin2hex(key.text, sizeof(key.text), hash, sizeof(hash));
    return key;
}

static uint64_t get_number(const json_t *object, const char *key)
{
    return (uint64_t)MAX(json_integer_value(json_object_get(object, key)), 0);
}

/* Across a reboot only the wall clock can tell how long it has been. */
static void advance_clock(struct tally *tally)
{
    json_t *state = tally->state;
    uint64_t wall_usec = clock_wall_usec();
    uint64_t up_usec = clock_boot_usec();
    char boot[64] = "";

    file_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));

    bool same_boot = *boot && text_equal(boot, json_get_text(state, "boot"));

    tally->now_usec = get_number(state, "now_usec") +
                      (same_boot ? less(up_usec, get_number(state, "up_usec"))
                                 : less(wall_usec, get_number(state, "wall_usec")));
    json_object_update_new(state,
                           json_pack("{so so so so}", "boot", json_text(boot), "up_usec",
                                     json_quantity(up_usec), "wall_usec", json_quantity(wall_usec),
                                     "now_usec", json_quantity(tally->now_usec)));
}

static int load(struct tally *tally, struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    int r = file_read_all(AT_FDCWD, tally->path, &text);

    if (r < 0 && r != -ENOENT)
        return error_system(error, r, "cannot read %s", tally->path);
    /* A power cut can leave a file that was never written out empty. */
    tally->state = text.length > 0 ? json_loadb(text.data, text.length, 0, NULL)
                                   : json_pack("{s{}}", "windows");
    if (!json_is_object(json_object_get(tally->state, "windows")))
        return error_set(error, -EBADMSG, "%s is damaged; remove it, and the rates start afresh",
                         tally->path);
    advance_clock(tally);
    return 0;
}

int tally_open(struct tally *tally, const struct store *store, const char *name,
               struct error *error)
{
    char *path = tally->path;

    text_format(path, PATH_MAX, "%s/gate", store->path);

    int r = directory_create(path, 0700);

    if (r < 0)
        return error_system(error, r, "cannot make the folder %s", path);
    text_append(path, PATH_MAX, "/%s.lock", make_key(name).text);
    tally->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (tally->lock_fd < 0 || TEMP_FAILURE_RETRY(flock(tally->lock_fd, LOCK_EX)) < 0)
        return error_errno(error, "cannot lock %s", path);
    path[strlen(path) - strlen("lock")] = '\0';
    text_append(path, PATH_MAX, "json");
    return load(tally, error);
}

int tally_fill_windows(const struct tally *tally, struct engine *engine, const struct rules *rules)
{
    const json_t *windows = json_object_get(tally->state, "windows");
    int r = 0;

    for (size_t i = 0; r == 0 && i < rules->count; i++) {
        const struct rule *rule = rules->items[i];
        const json_t *times =
            json_object_get(json_object_get(windows, make_key(rule->text).text), "times");
        struct window *window = engine_window(engine, rule, tally->now_usec);

        for (size_t j = 0; r == 0 && j < json_array_size(times); j++)
            r = window ? window_add(window, rule,
                                    (uint64_t)json_integer_value(json_array_get(times, j)))
                       : -ENOMEM;
    }
    return r;
}

static int keep_window(struct tally *tally, const struct window *window, const struct rule *rule)
{
    cleanup_json json_t *times = json_array();

    for (uint64_t back = window_count(window, rule, tally->now_usec); back-- > 0;)
        if (json_array_append_new(times, json_quantity(window_time(window, rule, back))) < 0)
            return -ENOMEM;
    return json_object_set_new(json_object_get(tally->state, "windows"), make_key(rule->text).text,
                               json_pack("{sO so}", "times", times, "until_usec",
                                         json_quantity(tally->now_usec + rule->over_usec)));
}

static int write_state(const struct tally *tally)
{
    char fresh[PATH_MAX];

    text_format(fresh, sizeof(fresh), "%s.new", tally->path);

    cleanup_close int fd = open(fresh, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = fd < 0 ? negative_errno() : json_write_line(fd, tally->state);

    return r == 0 && rename(fresh, tally->path) < 0 ? negative_errno() : r;
}

int tally_save(struct tally *tally, struct engine *engine, const struct rules *rules,
               struct error *error)
{
    json_t *windows = json_object_get(tally->state, "windows"), *kept;
    const char *key;
    void *next;

    json_object_foreach_safe (windows, next, key, kept)
        if (get_number(kept, "until_usec") <= tally->now_usec)
            json_object_del(windows, key);
    for (size_t i = 0; i < rules->count; i++) {
        const struct window *window = engine_window(engine, rules->items[i], tally->now_usec);

        if (window && window->count > 0 && keep_window(tally, window, rules->items[i]) < 0)
            return error_memory(error);
    }

    int r = write_state(tally);

    return r < 0 ? error_system(error, r, "cannot write %s", tally->path) : 0;
}

void tally_close(struct tally *tally)
{
    json_decref(pointer_take(&tally->state));
    fd_close(&tally->lock_fd);
}
