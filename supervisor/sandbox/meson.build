subdir('filters')

supervisor_sources += files(
  'copies.c',
  'entry.c',
  'git.c',
  'grants.c',
  'guards.c',
  'identity.c',
  'init.c',
  'landlock.c',
  'layout.c',
  'mounts.c',
  'obstacle.c',
  'places.c',
  'root.c',
  'root_places.c',
  'sandbox.c',
  'sockets.c',
  'stage.c',
  'streams.c',
  'supply.c',
  'syscalls.c',
)
