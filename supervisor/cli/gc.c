#include "cli/cli.h"
#include "image/image.h"
#include "record/prune.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/text.h"
#include "vm/cache.h"

enum {
    MAX_AGE,
    MAX_SIZE,
    DRY_RUN,
    JSON
};

#define DEFAULT_MAX_AGE_USEC (USEC_PER_SEC * 86400 * 30)
#define DEFAULT_MAX_BYTES (10 * GIB)

struct removals {
    json_t *list;
    uint64_t bytes;
    struct boot_pruning guests;
    json_t *images;
    uint64_t image_bytes;
};

static void note_removal(void *userdata, const char *id, uint64_t bytes, bool for_age)
{
    struct removals *removals = userdata;

    removals->bytes += bytes;
    json_array_append_new(removals->list,
                          json_pack("{ss so ss}", "id", id, "bytes", json_quantity(bytes), "reason",
                                    for_age ? "age" : "size"));
}

static void note_image(void *userdata, const char *hex, uint64_t bytes, bool for_age)
{
    struct removals *removals = userdata;

    removals->image_bytes += bytes;
    json_array_append_new(removals->images,
                          json_pack("{ss+ so ss}", "digest", DIGEST_PREFIX, hex, "bytes",
                                    json_quantity(bytes), "reason", for_age ? "age" : "size"));
}

/* Someone who names one bound does not expect the other to remove anything. */
static int parse_bounds(char **flags, struct retention *retention, struct error *error)
{
    bool given = flags[MAX_AGE] || flags[MAX_SIZE];

    retention->max_age_usec = given ? UINT64_MAX : DEFAULT_MAX_AGE_USEC;
    retention->max_bytes = given ? UINT64_MAX : DEFAULT_MAX_BYTES;
    if (flags[MAX_AGE] && duration_parse(flags[MAX_AGE], &retention->max_age_usec, error) < 0)
        return error_wrap(error, -EINVAL, "--max-age");
    if (flags[MAX_SIZE] && size_parse(flags[MAX_SIZE], &retention->max_bytes, error) < 0)
        return error_wrap(error, -EINVAL, "--max-size");
    return 0;
}

static void add_removals(struct buffer *out, const json_t *list, const char *key, const char *noun,
                         uint64_t bytes, const struct store_usage *left, bool dry_run)
{
    size_t count = json_array_size(list);

    for (size_t i = 0; i < count; i++) {
        const json_t *removal = json_array_get(list, i);

        cli_add_line(out, "%.19s %7s  for %s", json_get_text(removal, key),
                     size_format(json_get_quantity(removal, "bytes")).text,
                     json_get_text(removal, "reason"));
    }
    cli_add_line(out, "%s %zu %s%s (%s), leaving %ju (%s).", dry_run ? "Would remove" : "Removed",
                 count, noun, count == 1 ? "" : "s", size_format(bytes).text,
                 (uintmax_t)left->records, size_format(left->bytes).text);
}

static int print_report(const struct removals *removals, const struct store_usage *left,
                        const struct store_usage *images_left, char **flags, struct error *error)
{
    cleanup_buffer struct buffer out = {0};
    bool has_images = json_array_size(removals->images) + images_left->records > 0;

    if (flags[JSON]) {
        cleanup_json json_t *object =
            json_pack("{sO so so so sb}", "removed", removals->list, "removed_bytes",
                      json_quantity(removals->bytes), "kept", json_quantity(left->records),
                      "kept_bytes", json_quantity(left->bytes), "dry_run", flags[DRY_RUN] != NULL);

        json_object_set_new(object, "removed_vm_bytes",
                            json_quantity(removals->guests.removed_bytes));
        if (has_images)
            json_object_set_new(object, "images",
                                json_pack("{sO so so so}", "removed", removals->images,
                                          "removed_bytes", json_quantity(removals->image_bytes),
                                          "kept", json_quantity(images_left->records), "kept_bytes",
                                          json_quantity(images_left->bytes)));
        return cli_print_json(object, error);
    }
    add_removals(&out, removals->list, "id", "record", removals->bytes, left, flags[DRY_RUN]);
    if (has_images)
        add_removals(&out, removals->images, "digest", "image", removals->image_bytes, images_left,
                     flags[DRY_RUN]);
    if (removals->guests.removed > 0)
        cli_add_line(&out, "%s %s of what machines boot from.",
                     flags[DRY_RUN] ? "Would remove" : "Removed",
                     size_format(removals->guests.removed_bytes).text);
    return cli_print(&out, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_json json_t *list = json_array();
    cleanup_json json_t *images = json_array();
    struct removals removals = {list, .images = images};
    struct retention retention = {.dry_run = arguments->flags[DRY_RUN],
                                  .report = note_removal,
                                  .complain = cli_complain,
                                  .userdata = &removals};
    struct store_usage left = {0};
    struct store store;
    int r = parse_bounds(arguments->flags, &retention, error);

    if (r == 0)
        r = cli_open_store(&store, error);
    if (r == 0)
        r = store_prune(&store, &retention, &left, error);
    /* They can be built again, so they get only the room that records leave. */
    removals.guests = (struct boot_pruning){
        retention.max_age_usec, less(retention.max_bytes, left.bytes), retention.dry_run};
    if (r == 0)
        r = boot_files_prune(store.path, &removals.guests, error);
    if (r == 0 && left.bytes > retention.max_bytes)
        log_notice("the records still take %s, as those left are live or cannot be read",
                   size_format(left.bytes).text);

    struct image_retention cache = {retention.max_age_usec, retention.max_bytes, retention.dry_run,
                                    note_image, &removals};

    if (r == 0)
        r = images_prune(store.path, &cache, error);
    return r < 0
               ? r
               : print_report(&removals, &left, &(struct store_usage){cache.kept, cache.kept_bytes},
                              arguments->flags, error);
}

const struct command command_gc = {
    .name = "gc",
    .usage = "[--max-age DURATION] [--max-size SIZE] [OPTIONS]",
    .summary = "Remove old records and images: by default, past 30 days or 10G of each",
    .details = "With one of the two bounds, only that one holds. A live job's record is never "
               "removed, nor one that cannot be read.",
    .page = "records",
    .example = "halter gc --max-age 7d --max-size 2G --dry-run",
    .flags = {[MAX_AGE] = {"max-age", "DURATION",
                           "remove what was last written or used longer ago"},
              [MAX_SIZE] = {"max-size", "SIZE", "remove the oldest until the rest fit in this"},
              [DRY_RUN] = {"dry-run", NULL, "only say what would go", 'n'},
              [JSON] = {"json", NULL, "as one object"}},
    .run = run,
};
