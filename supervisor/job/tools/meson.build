supervisor_sources += files(
  'gate_address.c',
  'lone.c',
  'plea.c',
  'serving.c',
  'tally.c',
  'tools.c',
)
