supervisor_sources += files(
  'account.c',
  'child.c',
  'fetch.c',
  'folders.c',
  'image.c',
  'prune.c',
  'reference.c',
)
