supervisor_sources += files(
  'claim.c',
  'container.c',
  'fate.c',
  'rlimits.c',
  'sockets.c',
  'survey.c',
)
