supervisor_sources += files(
  'connection.c',
  'dial.c',
  'greeting.c',
  'http.c',
  'lookup.c',
  'owner.c',
  'proxy.c',
  'relay.c',
  'socks.c',
)
