supervisor_sources += files(
  'deny.c',
  'offender.c',
  'respond.c',
  'restraint.c',
  'rules.c',
  'tell.c',
  'tracing.c',
)
