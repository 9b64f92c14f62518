#pragma once

#include "canvas.h"
#include "model.h"

/* The jobs, then the selected job's processes and events. */
void view_draw(struct canvas *canvas, const struct model *model);
