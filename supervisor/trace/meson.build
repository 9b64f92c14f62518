supervisor_sources += files(
  'client.c',
  'connect.c',
  'decode.c',
  'feed.c',
  'handover.c',
  'muster.c',
  'reply.c',
  'resume.c',
  'ring.c',
)
