#compdef halter
# zsh completion for halter, which itself says what may come next.

local -a reply candidates expl
local line meaning

reply=("${(@f)$(${(Q)words[1]/#\~\//$HOME/} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
[[ $reply[1] == command\ * ]] || compset -P 1 '--[^=]#='

case $reply[1] in
files) _files ;;
folders) _files -/ ;;
pids) _pids ;;
users) _users ;;
programs) _command_names -e ;;
command\ *)
    shift ${reply[1]#command } words
    ((CURRENT -= ${reply[1]#command }))
    _normal
    ;;
*)
    for line in "${(@)reply[2,-1]}"; do
        meaning=${line#*$'\t'}
        candidates+=("${${${line%%$'\t'*}//\\/\\\\}//:/\\:}${meaning:+:$meaning}")
    done
    _describe halter candidates
    ;;
esac
