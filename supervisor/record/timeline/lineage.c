/* From a list of processes to a tree. A record may claim any parents, even in a circle. */
#include "record/timeline/internal.h"

#include "util/text.h"

#define NONE SIZE_MAX
#define DEPTH_MAX 63

struct links {
    size_t parent, first_child, next_sibling;
    size_t place; /* in the new order */
};

/* Of several with that pid, the latest that was born by the time its child was; else `count`. */
static size_t find_parent(const struct resident *residents, size_t count,
                          const struct resident *child)
{
    size_t at = 0, found = count;

    for (size_t end = count; at < end;) {
        size_t middle = at + (end - at) / 2;

        if (residents[middle].pid < child->ppid)
            at = middle + 1;
        else
            end = middle;
    }
    for (size_t i = at; i < MIN(count, at + 16) && residents[i].pid == child->ppid; i++)
        if (residents[i].born_usec == UNMEASURED || residents[i].born_usec <= child->born_usec)
            found = i;
    return found;
}

/* The living by pid, and then the ended by birth: pids wrap around. */
static int compare_siblings(const void *a, const void *b, void *latest_first)
{
    const struct resident *first = *(const struct resident *const *)a;
    const struct resident *second = *(const struct resident *const *)b;
    int by_birth = COMPARE(first->born_usec, second->born_usec);

    if (first->ended != second->ended)
        return first->ended - second->ended;
    if (!first->ended || by_birth == 0)
        return COMPARE(first, second);
    return *(bool *)latest_first ? -by_birth : by_birth;
}

static int link_up(const struct resident *residents, size_t count, bool latest_first,
                   struct links *links)
{
    cleanup_free const struct resident **order = calloc(count + 1, sizeof(struct resident *));

    if (!order)
        return -ENOMEM;
    for (size_t i = 0; i <= count; i++) {
        links[i] = (struct links){NONE, NONE, NONE, NONE};
        order[i] = &residents[i];
    }
    qsort_r(order, count, sizeof(struct resident *), compare_siblings, &latest_first);
    /* From the last, since each is put before its siblings. */
    for (size_t turn = count; turn-- > 0;) {
        size_t i = (size_t)(order[turn] - residents);
        size_t parent = find_parent(residents, count, order[turn]);

        links[i].parent = parent;
        links[i].next_sibling = links[parent].first_child;
        links[parent].first_child = i;
    }
    return 0;
}

static void descend(struct resident *child, const struct resident *parent, bool has_sibling)
{
    child->depth = MIN(parent->depth + 1, DEPTH_MAX);
    child->branches = parent->branches | (uint64_t)has_sibling << child->depth;
    /* A fork that ran no program of its own is a copy of its parent, as `ps` would show. */
    if (!child->command && text_equal(child->comm, parent->comm))
        child->command = parent->command;
}

int lineage_arrange(struct resident *residents, size_t count, bool latest_first)
{
    /* The last is the parent of those that have none. */
    cleanup_free struct links *links = calloc(count + 1, sizeof(*links));
    cleanup_free struct resident *arranged = calloc(count + 1, sizeof(*arranged));
    size_t placed = 0;

    if (!links || !arranged || link_up(residents, count, latest_first, links) < 0)
        return -ENOMEM;
    for (size_t at = links[count].first_child; at != NONE;) {
        links[at].place = placed;
        arranged[placed] = residents[at];
        if (links[at].parent < count)
            descend(&arranged[placed], &arranged[links[links[at].parent].place],
                    links[at].next_sibling != NONE);
        placed++;
        if (links[at].first_child != NONE) {
            at = links[at].first_child;
            continue;
        }
        while (at < count && links[at].next_sibling == NONE)
            at = links[at].parent;
        at = links[at].next_sibling;
    }
    for (size_t i = 0; i < count; i++)
        if (links[i].place == NONE)
            arranged[placed++] = residents[i];
    memcpy(residents, arranged, count * sizeof(*residents));
    return 0;
}
