supervisor_sources += files(
  'access.c',
  'anchor.c',
  'kernel.c',
  'rings.c',
  'server.c',
)
