#include "job/machine/briefing.h"

#include "sandbox/places.h"
#include "util/path.h"
#include "util/text.h"

/* What QEMU's user namespace calls a stand-in, and every owner but the job. */
#define NOBODY 65534

/* These are the host's to hold, or are part of the layout and the environment by now. */
#define HOST_OPTIONS                                                                          \
    "user chdir env result json max-output isolation read write hide private copy write-git " \
    "scratch keep-env "                                                                       \
    "image pull rootfs kernel cgroup-driver cgroup-parent io-read io-write max-record"

static json_t *settings_json(const struct options *options)
{
    json_t *pairs = json_array();

    for (const struct option_spec *option = option_table; option->name; option++) {
        cleanup_strings struct strings values = {0};
        int r =
            word_listed(HOST_OPTIONS, option->name) ? 0 : option_values(options, option, &values);

        for (size_t i = 0; r == 0 && i < values.count; i++)
            r = json_array_append_new(pairs,
                                      json_pack("[so]", option->name, json_text(values.items[i])));
        if (r < 0) {
            json_decref(pairs);
            return NULL;
        }
    }
    return pairs;
}

/* What is hidden or protected is so in the export, where not even the guest's root can undo it. */
static bool concerns_guest(const struct place *place)
{
    if (path_within(place->path, "/sys"))
        return word_listed("/sys/fs /sys/firmware", place->path);
    if (path_within(place->path, "/dev"))
        return place->kind == PLACE_DEVICES || place->kind == PLACE_PRIVATE;
    return place->kind != PLACE_HIDE && place->kind != PLACE_PROTECT &&
           !path_within(place->path, SANDBOX_RUNTIME);
}

static json_t *places_json(const struct layout *layout)
{
    json_t *places = json_array();

    for (const struct place *place = layout->places; place < layout->places + layout->count;
         place++)
        if (concerns_guest(place))
            json_array_append_new(
                places, json_pack("{so so si si sb}", "path", json_text(place->path), "link",
                                  json_text(place->kind == PLACE_LINK ? place->source : NULL),
                                  "kind", place->kind, "mode", place->status.st_mode, "needs_point",
                                  place->needs_point));
    return places;
}

int briefing_encode(const struct plan *plan, struct buffer *out)
{
    const struct identity *identity = &plan->layout.identity;
    char host_name[HOST_NAME_MAX + 1] = "";
    size_t words = 0;

    while (plan->command[words])
        words++;
    gethostname(host_name, HOST_NAME_MAX);

    cleanup_json json_t *object = json_pack(
        "{ss so so so so so so so so so sb}", "id", plan->id, "host_name", json_text(host_name),
        "settings", settings_json(plan->options), "command", json_texts(plan->command, words),
        "environment", json_texts(plan->environment.items, plan->environment.count), "places",
        places_json(&plan->layout), "folder", json_text(plan->layout.folder), "home",
        json_text(plan->layout.home), "uid", json_quantity(identity_inner_uid(identity)), "gid",
        json_quantity(identity_inner_gid(identity)), "lines_apart",
        !plan->detach && (plan->options->json || plan->options->max_output_bytes != UNLIMITED));

    if (object)
        json_append(out, object);
    return !object || out->failed ? -ENOMEM : 0;
}

static char *copy_text(const json_t *object, const char *key)
{
    cleanup_buffer struct buffer bytes = {0};
    const char *text = json_get_bytes(object, key, &bytes);

    return text ? strdup(text) : NULL;
}

static int decode_texts(const json_t *array, struct strings *list)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(array); i++) {
        cleanup_buffer struct buffer bytes = {0};
        const char *text = json_to_bytes(json_array_get(array, i), &bytes);

        r = text ? strings_add(list, text) : -ENOMEM;
    }
    return r;
}

static int decode_settings(const json_t *pairs, struct options *options, struct error *error)
{
    int r = 0;

    options_init(options);
    for (size_t i = 0; r == 0 && i < json_array_size(pairs); i++) {
        cleanup_strings struct strings pair = {0};

        r = decode_texts(json_array_get(pairs, i), &pair) < 0 || pair.count != 2
                ? error_memory(error)
                : option_set(options, option_find(option_table, pair.items[0]), pair.items[1],
                             error);
    }
    options->isolation = ISOLATION_NAMESPACE;
    options->cgroup_driver = CGROUP_DRIVER_DIRECT;
    return r;
}

static int decode_layout(const json_t *object, struct layout *layout)
{
    /* With it the guest allows what any other group may do, and leaves the host to refuse. */
    static const gid_t other_groups = NOBODY;
    const json_t *places = json_object_get(object, "places");

    layout->identity = (struct identity){.privileged = true,
                                         .uid = (uid_t)json_get_quantity(object, "uid"),
                                         .gid = (gid_t)json_get_quantity(object, "gid"),
                                         .groups = &other_groups,
                                         .group_count = 1};
    layout->folder = copy_text(object, "folder");
    layout->home = copy_text(object, "home");
    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *given = json_array_get(places, i);
        cleanup_free char *path = copy_text(given, "path");
        struct place *place =
            path ? places_add(layout, (enum place_kind)json_get_quantity(given, "kind"),
                              RANK_BUILT_IN, path)
                 : NULL;

        if (!place)
            return -ENOMEM;
        place->source = copy_text(given, "link");
        place->status = (struct stat){.st_mode = (mode_t)json_get_quantity(given, "mode")};
        place->needs_point = json_is_true(json_object_get(given, "needs_point"));
    }
    return layout->folder ? 0 : -ENOMEM;
}

int briefing_decode(const char *text, size_t length, struct briefing *briefing, struct error *error)
{
    cleanup_json json_t *object = json_loadb(text, length, 0, NULL);

    *briefing =
        (struct briefing){.lines_apart = json_is_true(json_object_get(object, "lines_apart"))};
    text_format(briefing->id, sizeof(briefing->id), "%s", json_get_text(object, "id"));
    text_format(briefing->host_name, sizeof(briefing->host_name), "%s",
                json_get_text(object, "host_name"));
    if (!object || decode_texts(json_object_get(object, "command"), &briefing->command) < 0 ||
        decode_texts(json_object_get(object, "environment"), &briefing->environment) < 0 ||
        decode_layout(object, &briefing->layout) < 0)
        return error_memory(error);
    return decode_settings(json_object_get(object, "settings"), &briefing->options, error);
}
