supervisor_sources += files(
  'gauges.c',
  'hold.c',
  'limits.c',
  'monitor.c',
  'oom.c',
  'pause.c',
  'roll.c',
  'strays.c',
)
