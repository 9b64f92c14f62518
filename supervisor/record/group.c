#include "record/group.h"

int row_group_flush(struct row_group *group, struct error *error)
{
    size_t length = group->length;
    int r = group->one || length == 0
                ? 0
                : database_prepare(group->db, group->insert, &group->one, error);

    group->length = 0;
    for (size_t at = 0; r == 0 && at < length; at += group->columns)
        if (values_insert(group->one, group->values + at, group->columns, NULL) < 0)
            r = database_failure(group->db, error);
    return r;
}

static int prepare_all(struct row_group *group, struct error *error)
{
    cleanup_buffer struct buffer sql = {0};

    buffer_add_text(&sql, group->insert);
    for (size_t i = 1; i < GROUP_ROWS; i++)
        buffer_printf(&sql, ",%s", strrchr(group->insert, '('));
    return sql.failed ? error_memory(error)
                      : database_prepare(group->db, sql.data, &group->all, error);
}

int row_group_add(struct row_group *group, const struct value *values, struct error *error)
{
    size_t full = GROUP_ROWS * group->columns;

    memcpy(group->values + group->length, values, group->columns * sizeof(*values));
    group->length += group->columns;
    if (group->length < full)
        return 0;

    const struct value *bound = group->all ? group->bound : NULL;
    int r = group->all ? 0 : prepare_all(group, error);

    if (r == 0 && values_insert(group->all, group->values, full, bound) < 0)
        r = database_failure(group->db, error);
    memcpy(group->bound, group->values, full * sizeof(*values));
    group->length = 0;
    return r;
}

void row_group_free(struct row_group *group)
{
    statement_free(&group->one);
    statement_free(&group->all);
}
