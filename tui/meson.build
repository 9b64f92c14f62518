tui_sources = files('canvas.c', 'keys.c', 'model.c', 'top.c', 'view.c')
