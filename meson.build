project(
  'halter',
  'c',
  version: '0.1.0',
  meson_version: '>= 0.62',
  default_options: [
    'c_std=gnu17',
    'buildtype=debugoptimized',
    'warning_level=2',
    'werror=true',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHALTER_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wmissing-prototypes',
    '-Wpointer-arith',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    # Callbacks have fixed signatures, and tables leave optional members out.
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
    '-fstack-clash-protection',
  ),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif

includes = include_directories('include', 'supervisor')
libraries = [
  dependency('threads'),
  dependency('libbpf', version: '>= 1.0'),
  dependency('libpcre2-8', version: '>= 10.34'),
  dependency('libproc2', version: '>= 4.0.2'),
  dependency('libseccomp', version: '>= 2.5'),
  dependency('libsodium', version: '>= 1.0.18'),
  dependency('libsystemd', version: '>= 252'),
  dependency('sqlite3', version: '>= 3.38'),
  dependency('jansson', version: '>= 2.13'),
  dependency('ncursesw', include_type: 'system'),
]

subdir('bpf')
subdir('units/policies')
subdir('tui')
subdir('supervisor')

core = static_library(
  'core',
  supervisor_sources + tui_sources,
  include_directories: includes,
  dependencies: libraries + [skeleton, stock_policies],
)

subdir('supervisor/lazy')
halter = executable(
  'halter',
  'supervisor/main.c',
  lazy_stubs,
  include_directories: includes,
  link_with: core,
  dependencies: libraries,
  link_args: ['-Wl,-z,relro,-z,now'],
  install: true,
)
# The same with every library linked, for dpkg-shlibdeps.
executable(
  'halter-linked',
  'supervisor/main.c',
  include_directories: includes,
  link_with: core,
  dependencies: libraries,
  build_by_default: false,
)

subdir('docs')
subdir('units')
subdir('tests/bench')
subdir('tests/unit')
subdir('tests/fuzz')
subdir('tests/sanitize')
