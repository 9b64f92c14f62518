supervisor_sources += files(
  'boot.c',
  'cache.c',
  'carrier.c',
  'frame.c',
  'initramfs.c',
  'kernel.c',
  'link.c',
  'qemu.c',
  'report.c',
)
