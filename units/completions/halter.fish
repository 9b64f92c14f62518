# fish completion for halter, which itself says what may come next.

function __halter_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l token (commandline --current-token --cut-at-cursor)
    set -l typed (string unescape -- $token; or echo $token)
    set -l program (string replace --regex -- '^~/' "$HOME/" $words[1])
    set -l reply ($program --complete $words[2..] "$typed" 2>/dev/null)
    set -l flag (string match --regex -- '^--[^=]*=' "$token")
    set -l value (string replace --regex -- '^--[^=]*=' '' "$token")

    set -l candidates $reply[2..]
    switch "$reply[1]"
        case files
            set candidates (__fish_complete_path "$value")
        case folders
            set candidates (__fish_complete_directories "$value")
        case pids
            set candidates (__fish_complete_pids)
        case users
            set candidates (__fish_complete_users)
        case programs
            set candidates (__fish_complete_command)
        case 'command *'
            set -l first (math (string replace 'command ' '' $reply[1]) + 1)
            complete --do-complete (string join -- ' ' (string escape -- $words[$first..]) "$token")
            return
    end
    string join -- \n "$flag"$candidates
end

complete --command halter --no-files --keep-order --arguments '(__halter_complete)'
