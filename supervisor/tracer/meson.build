supervisor_sources += files(
  'access.c',
  'anchor.c',
  'kernel.c',
  'kernel_btf.c',
  'programs.c',
  'rings.c',
  'server.c',
)
