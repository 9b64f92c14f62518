supervisor_sources += files(
  'attempt.c',
  'filter.c',
  'listener.c',
)
