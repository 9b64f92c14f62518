# shellcheck shell=bash
# bash completion for halter, which itself says what may come next. Needs bash-completion.

_halter() {
    # shellcheck disable=SC2034 # _init_completion sets all four.
    local cur prev words cword
    _init_completion -n =: || return

    # Readline takes the quotes off a word only for its own completion of files.
    local typed=${cur#[\"\']} reply line
    [[ $typed != "$cur" ]] || typed=${typed//\\/}
    mapfile -t reply < <("${words[0]/#\~\//$HOME/}" --complete "${words[@]:1:cword-1}" "$typed" 2>/dev/null)
    [[ $cur != --*=* ]] || cur=${cur#*=}

    case ${reply[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
    pids) _pids ;;
    users) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
    programs) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
    command\ *) _halter_hand_over "${reply[0]#command }" ;;
    *)
        for line in "${reply[@]:1}"; do
            line=${line%%$'\t'*}
            # A job's name is any text, and must stay one word that runs nothing.
            case $cur in
            [\"\']*) [[ $line == *[\"\'\\\$\`\!]* ]] && continue ;;
            *) [[ $line != *[![:alnum:],._:-]* ]] || printf -v line %q "$line" ;;
            esac
            COMPREPLY+=("$line")
        done
        __ltrim_colon_completions "$cur"
        ;;
    esac
}

# _command_offset counts in COMP_WORDS, in which = and : have split some of the words before it.
_halter_hand_over() {
    local before offset=0
    printf -v before %s "${words[@]:0:$1}"
    while [[ $before ]] && ((offset < COMP_CWORD)); do
        before=${before#"${COMP_WORDS[offset++]}"}
    done
    _command_offset "$offset"
}

complete -F _halter halter
