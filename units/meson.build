unit_folder = get_option('prefix') / 'lib/systemd'

foreach name : ['halter-gc.service', 'halter-tracer.service', 'halter-watch.service']
  configure_file(
    input: name,
    output: name,
    capture: true,
    command: [
      'sed',
      's|=/usr/bin/halter|=@0@/halter|'.format(get_option('prefix') / get_option('bindir')),
      '@INPUT@',
    ],
    install_dir: unit_folder / 'system',
  )
endforeach
install_data(
  'halter-gc.timer',
  'halter-tracer.socket',
  'halter.slice',
  install_dir: unit_folder / 'system',
)
install_data('halter.slice', install_dir: unit_folder / 'user')

# Not into /etc/apparmor.d: a parser from before AppArmor 4 would fail on it at each boot.
configure_file(
  input: 'apparmor/halter',
  output: 'halter.apparmor',
  capture: true,
  command: [
    'sed',
    's| /usr/bin/halter | @0@/halter |'.format(get_option('prefix') / get_option('bindir')),
    '@INPUT@',
  ],
  install_dir: get_option('datadir') / 'halter',
)

subdir('completions')
