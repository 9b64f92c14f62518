supervisor_sources += files(
  'briefing.c',
  'guest.c',
  'machine.c',
  'machine_bounds.c',
  'machine_requests.c',
  'uplink.c',
)
