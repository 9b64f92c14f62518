#include "keys.h"

#include <ncurses.h>

static void select_previous(struct model *model)
{
    if (model->selected > 0)
        model_select(model, model->selected - 1);
}

static void select_next(struct model *model)
{
    model_select(model, model->selected + 1);
}

const struct binding bindings[] = {
    {{KEY_UP, 'k'}, "Up/Down", "select a job", select_previous},
    {{KEY_DOWN, 'j'}, NULL, NULL, select_next},
    {{'q', 'Q', KEY_F(10)}, "q", "quit", NULL},
    {{0}},
};

const struct binding *binding_find(int key)
{
    for (const struct binding *binding = bindings; key > 0 && binding->keys[0]; binding++)
        for (size_t i = 0; i < ARRAY_SIZE(binding->keys); i++)
            if (binding->keys[i] == key)
                return binding;
    return NULL;
}
