# Laid out as in the source, so that the links between the pages hold.
manual_folder = get_option('prefix') / get_option('datadir') / 'doc/halter'
install_data('../README.md', install_dir: manual_folder)
install_subdir(
  '.',
  install_dir: manual_folder / 'docs',
  strip_directory: true,
  exclude_files: 'meson.build',
  exclude_directories: 'man',
)

man_wanted = get_option('man').require(
  meson.can_run_host_binaries(),
  error_message: 'the man pages come from `halter help`, so a cross build needs an exe_wrapper',
)
scdoc = find_program('scdoc', native: true, required: man_wanted)
if not scdoc.found()
  subdir_done()
endif

help = custom_target(output: 'help.json', capture: true, command: [halter, 'help', '--json'])
custom_target(
  'man',
  input: ['man/pages.py', help],
  output: ['man1', 'man5', 'man7'],
  depend_files: [
    'limits.md',
    'man/halter.1.scd',
    'man/markup.py',
    'policies.md',
    'rules.md',
    'running.md',
    'sandbox.md',
  ],
  command: [
    find_program('python3', native: true),
    '-B',
    '@INPUT0@',
    scdoc,
    '@INPUT1@',
    manual_folder / 'docs',
    '@OUTDIR@',
  ],
  install: true,
  install_dir: [get_option('mandir'), get_option('mandir'), get_option('mandir')],
)
