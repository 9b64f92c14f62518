# This links only in the sanitized build. Any other has it for its list of compiler flags.
if not cmocka.found()
  subdir_done()
endif

executable(
  'halter',
  'reports.c',
  '../../supervisor/main.c',
  lazy_stubs,
  include_directories: includes,
  link_args: '-Wl,--wrap=record_writer_close',
  link_with: core,
  dependencies: libraries,
  build_by_default: false,
)
