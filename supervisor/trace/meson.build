supervisor_sources += files(
  'client.c',
  'connect.c',
  'decode.c',
  'ring.c',
)
