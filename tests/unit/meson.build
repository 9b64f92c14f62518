cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

foreach name : [
  'decode',
  'engine',
  'glob',
  'loop',
  'mask',
  'mounts',
  'policy',
  'proxy',
  'rates',
  'reach',
  'recall',
  'record',
  'reference',
  'review',
  'rule',
  'sockets',
  'text',
  'tool_rules',
  'units',
  'vm',
]
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    include_directories: includes,
    link_with: core,
    dependencies: libraries + [cmocka],
    build_by_default: false,
  )
  test(name, program)
endforeach
