supervisor_sources += files(
  'alarms.c',
  'pacer.c',
  'rate.c',
  'reading.c',
  'sampler.c',
  'scales.c',
  'sharing.c',
  'survey.c',
  'watch.c',
)
