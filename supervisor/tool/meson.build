supervisor_sources += files(
  'call.c',
  'inquiry.c',
  'server.c',
)
subdir('mcp')
