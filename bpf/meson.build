clang = find_program('clang')
bpftool = find_program('bpftool', '/usr/sbin/bpftool')

bpf_targets = {'x86_64': 'x86', 'aarch64': 'arm64'}
bpf_flags = [
  '-O2',
  '-g',
  '-target', 'bpf',
  # For compare-and-swap.
  '-mcpu=v3',
  '-D__TARGET_ARCH_' + bpf_targets[host_machine.cpu_family()],
  '-Wall',
  '-Wextra',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
  '-Werror',
  '-I' + meson.project_source_root() / 'include',
]
# Debian keeps <asm/types.h> in a folder that clang does not search for the BPF target.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
sysroot = meson.get_external_property('sys_root', '')
bpf_flags += ['--sysroot=' + sysroot, '-idirafter', sysroot + '/usr/include' / multiarch]

bpf_object = custom_target(
  input: 'trace.bpf.c',
  output: 'trace.unlinked.o',
  depfile: 'trace.d',
  command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)
# Linking drops the DWARF and keeps the BTF.
bpf_linked = custom_target(
  input: bpf_object,
  output: 'trace.bpf.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)
bpf_header = custom_target(
  input: bpf_linked,
  output: 'trace.skel.h',
  capture: true,
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'trace_bpf'],
)

# Generated code is not held to our warnings.
skeleton = declare_dependency(
  sources: bpf_header,
  include_directories: include_directories('.', is_system: true),
)
