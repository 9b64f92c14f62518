supervisor_sources += files(
  'tier.c',
)
