supervisor_sources += files(
  'exec_client.c',
  'exec_console.c',
  'exec_ending.c',
  'exec_order.c',
  'exec_processes.c',
  'exec_server.c',
  'exec_start.c',
  'leader.c',
)
