# Runs before a `shell` script that has a pipeline, so that a failure in any stage ends the script.
#
# Plain `pipefail` would also fail `seq 1000000 | head`, whose first stage dies of SIGPIPE (status 141)
# because `head` has read all that it wants. A pipeline that ends in `head` is excused for that: `-e` is lifted
# until the next command starts. No other is, since a program also dies of SIGPIPE when its socket breaks.
set -eE -o pipefail

# Given the last stage's command and the status of each stage: whether the pipeline ends in `head`, and nothing
# went wrong but SIGPIPE before that.
plimsoll_was_cut_short() {
    local program=${1%% *}
    shift
    [[ ${program##*/} == head && $# -gt 1 && ${*: -1} == 0 ]] || return 1
    local status
    for status; do
        [[ $status == 0 || $status == 141 ]] || return 1
    done
}

# Whether the script has set a trap for its exit. In POSIX mode Bash lists one that is not set too, without
# quotes.
plimsoll_has_exit_trap() {
    [[ $BASH_SUBSHELL == 0 && $(trap -p EXIT) == *\'* ]]
}

# If the excused pipeline is the last command of the script or of a subshell, its status must not become
# theirs. This test is then the next command.
plimsoll_at_exit='[[ $? != 141 || $plimsoll_excuse != "next command" ]] || exit 0'
plimsoll_at_next_command='set -e; plimsoll_excuse="next command"; trap "$plimsoll_afterwards" DEBUG'
plimsoll_afterwards='plimsoll_excuse=; trap - DEBUG'
plimsoll_excuse=

trap '
    plimsoll_status=$? plimsoll_stages=("${PIPESTATUS[@]}")
    if ! plimsoll_was_cut_short "$BASH_COMMAND" "${plimsoll_stages[@]}"; then
        # A subshell that starts right after an excused pipeline has inherited the lifted `-e`.
        [[ $plimsoll_excuse != lifted ]] || exit $plimsoll_status
    elif [[ $- == *e* || $plimsoll_excuse == lifted ]]; then
        plimsoll_has_exit_trap || trap "$plimsoll_at_exit" EXIT
        set +e
        plimsoll_excuse=lifted
        trap "$plimsoll_at_next_command" DEBUG
    fi
' ERR
