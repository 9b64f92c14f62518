subdir('guest')

supervisor_sources += files(
  'bundle.c',
  'driver.c',
  'gvisor.c',
  'streams.c',
)
supervisor_sources += guest_programs
