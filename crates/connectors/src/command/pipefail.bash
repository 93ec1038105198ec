# Runs before a `shell` script that has a pipeline, so that a failure in any stage ends the script.
#
# Plain `pipefail` would also fail `seq 1000000 | head`, whose first stage dies of SIGPIPE (status
# 141) because `head` has read all that it wants. So a pipeline that ends in `head` is excused: the
# ERR trap below turns `-e` off, and a DEBUG trap turns it on again when the next command starts.
# No other pipeline is excused, since a program also dies of SIGPIPE when its socket breaks.
set -eE -o pipefail

# Succeeds if a pipeline ends in a successful `head`, and no earlier stage failed except by SIGPIPE.
# The arguments are the last stage's command, and then the status of each stage.
plimsoll_was_cut_short() {
    local program=${1%% *}
    shift
    [[ ${program##*/} == head && $# -gt 1 && ${*: -1} == 0 ]] || return 1
    local status
    for status; do
        [[ $status == 0 || $status == 141 ]] || return 1
    done
}

# Succeeds if the script has set an EXIT trap. In POSIX mode Bash also lists a trap that is not set,
# but without quotes.
plimsoll_has_exit_trap() {
    [[ $BASH_SUBSHELL == 0 && $(trap -p EXIT) == *\'* ]]
}

# If an excused pipeline is the last command of the script or of a subshell, its status must not
# become their exit status. This EXIT trap then runs as the next command, and exits with 0.
plimsoll_at_exit='[[ $? != 141 || $plimsoll_excuse != "next command" ]] || exit 0'
plimsoll_at_next_command='set -e; plimsoll_excuse="next command"; trap "$plimsoll_afterwards" DEBUG'
plimsoll_afterwards='plimsoll_excuse=; trap - DEBUG'
# This is `lifted` from an excused pipeline until the next command starts, `next command` while that
# command runs, and empty otherwise.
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
