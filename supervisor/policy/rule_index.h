/* Narrows the rules down to those that an event could match, by the literal start of their
 * patterns. */
#pragma once

#include "policy/rule.h"
#include "util/trie.h"

struct rule_index {
    struct trie files;
    struct trie deletes;
    struct trie programs; /* names and paths alike */
    struct trie sockets;
    struct trie addresses;
    struct trie ports;
    struct trie tools; /* all under one key, since their names match in any case */
};

struct candidates {
    uint32_t *positions;
    size_t count;
    size_t capacity;
    bool failed;
};

int rule_index_add(struct rule_index *index, const struct rule *rule);
/* Gives each position once, in order. */
void rule_index_find(const struct rule_index *index, const struct event *event,
                     struct candidates *candidates);
void rule_index_free(struct rule_index *index);
