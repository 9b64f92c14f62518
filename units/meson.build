unit_folder = get_option('prefix') / 'lib/systemd'

service = configure_file(
  input: 'halter-tracer.service',
  output: 'halter-tracer.service',
  capture: true,
  command: [
    'sed',
    's|=/usr/bin/|=@0@/|'.format(get_option('prefix') / get_option('bindir')),
    '@INPUT@',
  ],
)
install_data(service, 'halter-tracer.socket', 'halter.slice', install_dir: unit_folder / 'system')
install_data('halter.slice', install_dir: unit_folder / 'user')
