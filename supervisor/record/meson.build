supervisor_sources += files(
  'batch.c',
  'catalog.c',
  'database.c',
  'describe.c',
  'event_json.c',
  'insert.c',
  'intern.c',
  'live.c',
  'lost.c',
  'reader.c',
  'store.c',
  'writer.c',
)
subdir('timeline')
