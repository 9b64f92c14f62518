supervisor_sources += files(
  'cgroup.c',
  'counters.c',
  'delegate.c',
  'destroy.c',
  'direct.c',
  'limits.c',
  'members.c',
  'mounts.c',
  'pen.c',
  'scope.c',
)
