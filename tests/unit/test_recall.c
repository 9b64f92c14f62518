#include "unit.h"

#include "record/recall.h"

#define cleanup_recall CLEANUP(recall_clear)

static struct intern_entry *get(struct recall *recall, uint32_t key)
{
    struct intern_entry *entry = recall_get(recall, &key, sizeof(key));

    assert_non_null(entry);
    return entry;
}

static void add_new(struct recall *recall, uint32_t first, uint32_t count)
{
    for (uint32_t key = first; key < first + count; key++) {
        struct intern_entry *entry = get(recall, key);

        assert_int_equal(entry->value, 0);
        entry->value = key;
    }
}

static void texts_come_back_from_the_file_while_the_table_stays_small(void **state)
{
    cleanup_recall struct recall recall = {.neighbour = "/tmp/record"};
    uint32_t count = 3 * RECALL_TABLE_TEXTS;

    add_new(&recall, 1, count);
    for (uint32_t key = 1; key <= count; key++)
        assert_int_equal(get(&recall, key)->value, key);
    assert_true(recall.latest.slot_count * sizeof(struct intern_entry) <= 1 << 20);
}

static void the_newest_flags_win_and_the_oldest_texts_are_forgotten(void **state)
{
    cleanup_recall struct recall recall = {.neighbour = "/tmp/record"};

    add_new(&recall, 1, 2);
    for (uint32_t table = 1; table <= RECALL_TABLES + 2; table++) {
        assert_int_equal(get(&recall, 1)->flags, table - 1);
        get(&recall, 1)->flags = (uint8_t)table;
        add_new(&recall, table * RECALL_TABLE_TEXTS, RECALL_TABLE_TEXTS);
    }
    assert_int_equal(get(&recall, 1)->value, 1);
    assert_int_equal(get(&recall, 2)->value, 0);
}

static void with_no_file_texts_start_afresh(void **state)
{
    cleanup_recall struct recall recall = {.neighbour = "/dev/null/record"};

    add_new(&recall, 1, RECALL_TABLE_TEXTS + 1);

    assert_int_equal(get(&recall, 1)->value, 0);
    assert_int_equal(get(&recall, RECALL_TABLE_TEXTS + 1)->value, RECALL_TABLE_TEXTS + 1);
}

RUN_TESTS(TEST(texts_come_back_from_the_file_while_the_table_stays_small),
          TEST(the_newest_flags_win_and_the_oldest_texts_are_forgotten),
          TEST(with_no_file_texts_start_afresh))
