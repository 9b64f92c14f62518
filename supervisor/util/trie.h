/* Finds the values filed under any prefix of a key, in a time that depends on the key alone. */
#pragma once

#include "util/base.h"

struct trie {
    struct trie_node *nodes;
    size_t node_count, node_capacity;
    struct trie_entry *entries;
    size_t entry_count, entry_capacity;
};

int trie_add(struct trie *trie, const void *prefix, size_t length, uint32_t value);
void trie_visit(const struct trie *trie, const void *key, size_t length,
                void (*visit)(void *userdata, uint32_t value), void *userdata);
void trie_free(struct trie *trie);
