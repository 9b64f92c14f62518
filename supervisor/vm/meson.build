supervisor_sources += files(
  'boot.c',
  'cache.c',
  'carrier.c',
  'frame.c',
  'initramfs.c',
  'kernel.c',
  'link.c',
  'modules.c',
  'packed.c',
  'qemu.c',
  'qemu_process.c',
  'report.c',
)
