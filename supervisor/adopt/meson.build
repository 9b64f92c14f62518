supervisor_sources += files(
  'claim.c',
  'container.c',
  'rlimits.c',
  'sockets.c',
  'survey.c',
)
