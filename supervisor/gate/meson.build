supervisor_sources += files(
  'attempt.c',
  'attempt_exec.c',
  'attempt_file.c',
  'attempt_socket.c',
  'call.c',
  'caller.c',
  'filter.c',
  'intercept.c',
  'listener.c',
  'lookup.c',
  'queue.c',
  'roll.c',
)
