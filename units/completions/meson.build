# Where each shell looks. Debian's zsh has one folder for /usr, and another for /usr/local.
zsh_folder = get_option('prefix') == '/usr' ? 'zsh/vendor-completions' : 'zsh/site-functions'

foreach source, installed : {
  'halter.bash': 'bash-completion/completions/halter',
  'halter.fish': 'fish/vendor_completions.d/halter.fish',
  'halter.zsh': zsh_folder / '_halter',
}
  install_data(source, rename: installed, install_dir: get_option('datadir'))
endforeach
