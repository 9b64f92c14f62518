lazy_libraries = []
foreach name : [
  'bpf',
  'ncursesw',
  'pcre2-8',
  'proc2',
  'seccomp',
  'sodium',
  'sqlite3',
  'systemd',
  'tinfo',
]
  path = run_command(
    cc.cmd_array(),
    get_option('c_link_args'),
    '-print-file-name=lib@0@.so'.format(name),
    check: true,
  ).stdout().strip()
  # One that the compiler does not find by itself is linked as usual, as all are on other CPUs.
  if path.startswith('/')
    lazy_libraries += path
  endif
endforeach

lazy_stubs = []
if host_machine.cpu_family() in ['x86_64', 'aarch64']
  lazy_stubs = [
    files('stubs.S'),
    custom_target(
      input: core,
      output: 'lazy_functions.h',
      capture: true,
      command: [find_program('list.sh'), '@INPUT@', lazy_libraries],
    ),
  ]
endif
