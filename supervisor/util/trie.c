#include "util/trie.h"

#include "util/buffer.h"

/* Half a byte at a time keeps a node within two cache lines. Node 0 is the root, and no child. */
struct trie_node {
    uint32_t children[16];
    uint32_t entry; /* counted from 1 */
};

struct trie_entry {
    uint32_t value;
    uint32_t next;
};

static unsigned nibble(const void *key, size_t position)
{
    unsigned byte = ((const unsigned char *)key)[position / 2];

    return byte >> (position % 2 * 4) & 0xFU;
}

static uint32_t add_node(struct trie *trie)
{
    trie->nodes[trie->node_count] = (struct trie_node){0};
    return (uint32_t)trie->node_count++;
}

int trie_add(struct trie *trie, const void *prefix, size_t length, uint32_t value)
{
    if (array_reserve(&trie->nodes, &trie->node_capacity, trie->node_count + 2 * length + 1,
                      sizeof(struct trie_node)) < 0 ||
        array_reserve(&trie->entries, &trie->entry_capacity, trie->entry_count + 1,
                      sizeof(struct trie_entry)) < 0)
        return -ENOMEM;

    uint32_t node = trie->node_count > 0 ? 0 : add_node(trie);

    for (size_t i = 0; i < 2 * length; i++) {
        uint32_t *child = &trie->nodes[node].children[nibble(prefix, i)];

        node = *child = *child ? *child : add_node(trie);
    }
    trie->entries[trie->entry_count++] = (struct trie_entry){value, trie->nodes[node].entry};
    trie->nodes[node].entry = (uint32_t)trie->entry_count;
    return 0;
}

void trie_visit(const struct trie *trie, const void *key, size_t length,
                void (*visit)(void *userdata, uint32_t value), void *userdata)
{
    const struct trie_node *node = trie->nodes;

    for (size_t i = 0; trie->node_count > 0; i++) {
        for (uint32_t entry = node->entry; entry; entry = trie->entries[entry - 1].next)
            visit(userdata, trie->entries[entry - 1].value);
        if (i == 2 * length || !node->children[nibble(key, i)])
            return;
        node = &trie->nodes[node->children[nibble(key, i)]];
    }
}

void trie_free(struct trie *trie)
{
    free(trie->nodes);
    free(trie->entries);
    *trie = (struct trie){0};
}
