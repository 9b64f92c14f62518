supervisor_sources += files(
  'amend.c',
  'control.c',
  'request.c',
)
