supervisor_sources += files(
  'conduit.c',
  'flights.c',
  'from_client.c',
  'from_server.c',
  'mcp.c',
  'rpc.c',
)
