#!/usr/bin/env bash
# Say why ROCm does not work for this user. The driver and device checks are bash, because a fresh container
# has no Python; the checks of variables, ROCm and PyTorch are rocmsetup/checks/.
[ -n "${BASH_VERSION-}" ] || exec bash "$0" "$@"
set -u
shopt -s nullglob

here=$(readlink -f -- "${BASH_SOURCE[0]}")
here=${here%/*}
# shellcheck source=host/report.sh
source "$here/host/report.sh"
# shellcheck source=host/machine.sh
source "$here/host/machine.sh"
# shellcheck source=host/driver.sh
source "$here/host/driver.sh"
# shellcheck source=host/access.sh
source "$here/host/access.sh"

usage() {
    printf '%s\n' \
        "usage: check-rocm.sh [--log FILE] [--message TEXT] [--json] [--root DIR] [--python FILE] [--no-torch] [--timeout SECONDS]" \
        "" \
        "Find why ROCm does not work, and print the root cause first with its evidence and fix." \
        "It changes nothing. Run it without sudo, in the shell and environment of the failing program." \
        "" \
        "  --log FILE         a program's output or the kernel's log to explain; - is standard input" \
        "  --message TEXT     an error message or a symptom to explain" \
        "  --json             print one JSON object instead of text" \
        "  --root DIR         read the system's files under DIR: an image, a support bundle or a test" \
        "  --python FILE      the interpreter whose PyTorch is checked (default: python3)" \
        "  --no-torch         do not import PyTorch" \
        "  --timeout SECONDS  how long PyTorch may take to answer (default: 60)" \
        "" \
        "Exit: 0 healthy, 1 warnings, 2 errors."
}

main() {
    parse_arguments "$@"
    read_machine
    check_driver
    [[ $gpu_state == usable ]] && check_access
    check_sudo
    if [[ " ${logs[*]} " == *" - "* ]]; then check_software 3<&0; else check_software 3</dev/null; fi
    if ((json)); then print_json; else print_text; fi
    return "$worst"
}

parse_arguments() {
    root='' python='' timeout=60 json=0 torch=1 logs=() messages=()
    [[ " $* " == *" --json "* ]] && json=1
    while (($#)); do
        [[ $1 == --*=* ]] && set -- "${1%%=*}" "${1#*=}" "${@:2}"
        case $1 in
        -h | --help) usage && exit 0 ;;
        --json) ;;
        --no-torch) torch=0 ;;
        --root | --python | --timeout)
            [[ -n ${2-} ]] || refuse "$1 needs a value"
            printf -v "${1#--}" %s "$2"
            shift
            ;;
        --log | --message)
            [[ -n ${2-} ]] || refuse "$1 needs a value"
            if [[ $1 == --log ]]; then logs+=("$2"); else messages+=("$2"); fi
            shift
            ;;
        *) refuse "unknown argument $1; see --help" ;;
        esac
        shift
    done
    local log
    for log in "${logs[@]}"; do
        [[ $log == - || (-r $log && ! -d $log) ]] || refuse "--log $log is no file that this user can read; for text, use --message"
    done
    [[ $timeout =~ ^[1-9][0-9]{0,4}$ ]] || refuse "--timeout takes whole seconds, not $timeout"
    [[ -z $python ]] || command -v -- "$python" >/dev/null || refuse "--python $python is no program"
    if [[ -n $root ]]; then
        [[ -d $root && -x $root ]] || refuse "--root $root is no folder that this user can enter"
        root=$(readlink -f -- "$root")
        root=${root%/}
    fi
}

# The Python checks answer in records of five NUL-terminated fields, and end with a record "end".
check_software() {
    local runner kind name summary evidence fix finished=0
    if ! runner=$(find_python); then
        report warning python-missing "Only the driver and device access were checked: there is no Python 3.10 or later." \
            "masks, overrides, ROCm and PyTorch need it" "sudo apt install python3"
        unchecked+=("variables, ROCm, PyTorch, caches and any log that was given")
        return
    fi
    local options=(--root "${root:-/}" --gpu-state "$gpu_state" --timeout "$timeout")
    options+=(--python "$(command -v -- "${python:-python3}" || printf %s "$runner")")
    ((torch)) || options+=(--no-torch)
    ((in_container)) && options+=(--container)
    options+=("${logs[@]/#/--log=}" "${messages[@]/#/--message=}" --found "${ids[@]}")
    while next kind && next name && next summary && next evidence && next fix; do
        case $kind in
        end) finished=1 ;;
        fact) fact "$name" "$summary" ;;
        unchecked) unchecked+=("$name") ;;
        explains) explains "$name" "$summary" ;;
        inferred) rank[$name]=1 ;;
        refuse) refuse "$name" ;;
        *) report "$kind" "$name" "$summary" "$evidence" "$fix" ;;
        esac
    done < <("$runner" -I -B -c 'import sys; sys.path += sys.argv[1:3]; del sys.argv[1:3]
from rocmsetup.checks.run import main; main()' "$here" "$here/../../../scripts" "${options[@]}" <&3)
    ((finished)) || report warning checks-incomplete "The checks of variables, ROCm and PyTorch stopped early." \
        "$runner printed the cause on stderr" "# Reinstall the rocm-setup skill, or pass another interpreter with --python."
}

next() { IFS= read -r -d '' "$1"; }

find_python() {
    local candidate
    for candidate in "$python" python3 python python3.{14..10}; do
        if "$candidate" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 10))' &>/dev/null </dev/null; then
            command -v -- "$candidate"
            return
        fi
    done
    return 1
}

main "$@"
