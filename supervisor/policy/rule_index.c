#include "policy/rule_index.h"

#include "policy/destination.h"
#include "util/path.h"
#include "util/text.h"

static int add_glob(struct trie *trie, const struct glob *glob, uint32_t position)
{
    for (size_t i = 0; i < glob->choices.count; i++) {
        cleanup_buffer struct buffer prefix = {0};
        /* A pattern that is literal throughout is filed with its NUL, and so found only whole. */
        bool whole = !*glob_literal_prefix(glob->choices.items[i], &prefix);

        if (prefix.failed ||
            trie_add(trie, buffer_text(&prefix), prefix.length + whole, position) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_destination(struct rule_index *index, const struct gate_destination *destination,
                           uint32_t position)
{
    const unsigned char *mask = (const unsigned char *)destination->mask;
    struct endpoint key = {.port = destination->lowest_port};
    bool one_port = destination->lowest_port == destination->highest_port;
    size_t length = 0;

    while (length < sizeof(destination->mask) && mask[length] == 0xFF)
        length++;
    memcpy(key.address, destination->address, sizeof(key.address));
    if (one_port && length == 0)
        return trie_add(&index->ports, &key.port, sizeof(key.port), position);
    return trie_add(&index->addresses, &key,
                    one_port && length == sizeof(key.address) ? sizeof(key) : length, position);
}

int rule_index_add(struct rule_index *index, const struct rule *rule)
{
    const struct targets *targets = &rule->targets;
    uint32_t position = (uint32_t)rule->position;
    struct trie *paths[SUBJECT_COUNT] = {[SUBJECT_EXEC] = &index->programs,
                                         [SUBJECT_OPEN] = &index->files,
                                         [SUBJECT_WRITE] = &index->files,
                                         [SUBJECT_DELETE] = &index->deletes,
                                         [SUBJECT_CONNECT] = &index->sockets};

    if (rule->subject == SUBJECT_TOOL)
        return trie_add(&index->tools, "", 1, position);

    int r = add_glob(paths[rule->subject], &targets->paths, position);

    if (r == 0)
        r = add_glob(&index->programs, &targets->names, position);
    for (size_t i = 0; r == 0 && i < targets->destination_count; i++)
        r = add_destination(index, &targets->destinations[i], position);
    return r;
}

static void note(void *userdata, uint32_t position)
{
    struct candidates *found = userdata;
    size_t at = found->count;

    while (at > 0 && found->positions[at - 1] > position)
        at--;
    if (at > 0 && found->positions[at - 1] == position)
        return;
    if (array_reserve(&found->positions, &found->capacity, found->count + 1, sizeof(position)) <
        0) {
        found->failed = true;
        return;
    }
    memmove(found->positions + at + 1, found->positions + at,
            (found->count++ - at) * sizeof(position));
    found->positions[at] = position;
}

static void find_text(const struct trie *trie, const char *text, struct candidates *candidates)
{
    if (text && trie->node_count > 0)
        trie_visit(trie, text, strlen(text) + 1, note, candidates);
}

struct program_search {
    const struct trie *programs;
    struct candidates *candidates;
};

static void find_program(void *userdata, const char *name)
{
    struct program_search *search = userdata;

    find_text(search->programs, name, search->candidates);
    find_text(search->programs, path_base(name), search->candidates);
}

void rule_index_find(const struct rule_index *index, const struct event *event,
                     struct candidates *candidates)
{
    struct endpoint endpoint;

    candidates->count = 0;
    candidates->failed = false;
    if (event->kind == EVENT_OPEN) {
        find_text(&index->files, event->path, candidates);
    } else if (event->kind == EVENT_DELETE) {
        find_text(&index->deletes, event->path, candidates);
    } else if (event->kind == EVENT_TOOL) {
        find_text(&index->tools, "", candidates);
    } else if (event->kind == EVENT_EXEC) {
        exec_each_name(event, find_program, &(struct program_search){&index->programs, candidates});
    } else if (event->kind == EVENT_CONNECT && endpoint_of(event, &endpoint)) {
        trie_visit(&index->addresses, &endpoint, sizeof(endpoint), note, candidates);
        trie_visit(&index->ports, &endpoint.port, sizeof(endpoint.port), note, candidates);
    } else if (event->kind == EVENT_CONNECT) {
        find_text(&index->sockets, event->connect.address, candidates);
    }
}

void rule_index_free(struct rule_index *index)
{
    trie_free(&index->files);
    trie_free(&index->deletes);
    trie_free(&index->programs);
    trie_free(&index->sockets);
    trie_free(&index->addresses);
    trie_free(&index->ports);
    trie_free(&index->tools);
}
