stock_policies = declare_dependency(
  sources: custom_target(
    input: ['agent.conf', 'claude.conf', 'codex.conf', 'monitor.conf', 'strict.conf'],
    output: 'stock_policies.h',
    capture: true,
    command: [find_program('embed.sh'), '@INPUT@'],
  ),
  include_directories: include_directories('.', is_system: true),
)
