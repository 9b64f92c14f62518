supervisor_sources += files(
  'group.c',
  'imaging.c',
  'network.c',
  'network_attempts.c',
  'network_misses.c',
  'opaque.c',
  'runtime.c',
  'sandboxing.c',
)
