supervisor_sources += files(
  'census.c',
  'feed.c',
  'lineage.c',
  'lives.c',
  'series.c',
  'shelf.c',
  'sweep.c',
  'tally.c',
  'timeline.c',
)
