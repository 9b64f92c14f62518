# These run in any image, so they need no library. halter carries them in its own file.
bare = ['b_sanitize=none', 'b_coverage=false', 'b_lto=false']
guest_init = executable(
  'guest-init',
  'init.c',
  'start.c',
  '../../../util/buffer.c',
  '../../../util/clock.c',
  '../../../util/error.c',
  '../../../util/file.c',
  '../../../util/program.c',
  '../../../util/text.c',
  include_directories: includes,
  c_args: ['-ffunction-sections', '-fdata-sections', '-fno-sanitize=all'],
  link_args: ['-static-pie', '-s', '-Wl,--gc-sections'],
  override_options: bare,
)
guest_mend = shared_module(
  'guest-mend',
  'mend.c',
  c_args: ['-fno-stack-protector', '-fno-sanitize=all'],
  link_args: ['-nostdlib', '-s'],
  override_options: bare,
)
guest_programs = custom_target(
  input: [guest_init, guest_mend],
  output: 'programs.S',
  capture: true,
  command: [find_program('embed.sh'), 'gvisor_init', '@INPUT0@', 'gvisor_mend', '@INPUT1@'],
)
