policy_files = files('agent.conf', 'claude.conf', 'codex.conf', 'monitor.conf', 'strict.conf')

stock_policies = declare_dependency(
  sources: custom_target(
    input: policy_files,
    output: 'stock_policies.h',
    capture: true,
    command: [find_program('embed.sh'), '@INPUT@'],
  ),
  include_directories: include_directories('.', is_system: true),
)

# To read and copy. halter uses those in its own file.
install_data(policy_files, install_dir: get_option('datadir') / 'halter/policies')
