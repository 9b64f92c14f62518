supervisor_sources += files(
  'tier.c',
  'vm.c',
)
subdir('gvisor')
