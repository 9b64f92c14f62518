supervisor_sources += files(
  'pacer.c',
  'rate.c',
  'reading.c',
  'sampler.c',
  'sharing.c',
)
