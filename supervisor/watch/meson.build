supervisor_sources += files(
  'candidate.c',
  'census.c',
  'execs.c',
  'handover.c',
  'match.c',
  'policies.c',
  'rehearsal.c',
  'watch.c',
)
