supervisor_sources += files(
  'adoption.c',
  'following.c',
  'intake.c',
  'launch_only.c',
  'placeholder.c',
  'release.c',
  'target.c',
)
