# These link only in the sanitized build. Any other has them for its list of compiler flags.
if not cmocka.found()
  subdir_done()
endif

fuzz_common = static_library(
  'fuzz',
  'fuzz.c',
  include_directories: includes,
  dependencies: libraries,
  build_by_default: false,
)
foreach name : [
  'control',
  'guest',
  'options',
  'policy',
  'proxy',
  'record',
  'rules',
  'tools',
  'tracer',
]
  executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    c_args: '-DRECORDS="@0@"'.format(meson.project_source_root() / 'tests/e2e/records'),
    include_directories: includes,
    link_args: '-fsanitize=fuzzer',
    link_whole: fuzz_common,
    link_with: core,
    dependencies: libraries,
    build_by_default: false,
  )
endforeach
