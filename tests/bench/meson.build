executable(
  'replicate',
  'replicate.c',
  include_directories: includes,
  link_with: core,
  dependencies: libraries,
  build_by_default: false,
)
