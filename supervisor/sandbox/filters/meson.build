# Built at each start, a filter would take 0.7 ms, and libseccomp does not survive a failed allocation.
cross = meson.is_cross_build()
make_filters = executable(
  'make-filters',
  'make.c',
  c_args: ['-D_GNU_SOURCE', '-fno-sanitize=all'],
  include_directories: includes,
  dependencies: dependency('libseccomp', version: '>= 2.5', native: cross),
  native: cross,
  override_options: ['b_sanitize=none', 'b_coverage=false'],
)
supervisor_sources += custom_target(
  output: 'filters.c',
  capture: true,
  command: [make_filters, host_machine.cpu_family()],
)
