# shellcheck shell=bash disable=SC2154
# Collect findings and facts, and print them. Sourced by check-rocm.sh.

severities=() ids=() summaries=() evidences=() fixes=() fact_names=() fact_values=() unchecked=()
declare -A rank=() # of the findings that explain the log: 0 seen on the machine, 1 inferred
worst=0
STATUSES=(healthy warnings errors)

# report SEVERITY ID SUMMARY EVIDENCE MEND. The last two hold a line for each item.
# A fix can be pasted into a shell: whatever is not a command is a comment.
report() {
    severities+=("$1") ids+=("$2") summaries+=("$3") evidences+=("$4") fixes+=("$5")
    case $1 in
    error) worst=2 ;;
    warning) ((worst)) || worst=1 ;;
    esac
}

# explains ID LINE: the finding is the cause of a line of the user's log, and so at least a warning.
explains() {
    local i
    for i in "${!ids[@]}"; do
        [[ ${ids[i]} == "$1" ]] || continue
        evidences[i]=$2$'\n'${evidences[i]}
        [[ ${severities[i]} == note ]] && severities[i]=warning
    done
    ((worst)) || worst=1
    # A log from another machine is not about this one's lack of a GPU.
    [[ $1 == no-amd-gpu ]] || rank[$1]=0
}

fact() { fact_names+=("$1") fact_values+=("$2"); }

lines() { printf '%s\n' "$@"; }

refuse() {
    printf 'check-rocm.sh: error: %s\n' "$1" >&2
    ((json)) && printf '{"error": %s}\n' "$(json_string "$1")"
    exit 2
}

print_text() {
    local i label
    for i in $(in_order); do
        label=${severities[i]^^}
        printf '%s [%s] %s\n' "$label" "${ids[i]}" "${summaries[i]}"
        print_block Evidence "${evidences[i]}"
        print_block Fix "${fixes[i]}"
        echo
    done
    for i in "${!fact_names[@]}"; do printf '%-10s %s\n' "${fact_names[i]}" "${fact_values[i]}"; done
    printf '%-10s %s\n' status "${STATUSES[worst]}"
    ((${#unchecked[@]} == 0)) || printf '\nNot checked:\n%s\n' "$(printf '  - %s\n' "${unchecked[@]}")"
}

print_block() {
    [[ -z $2 ]] || printf '  %s:\n    %s\n' "$1" "${2//$'\n'/$'\n'    }"
}

print_json() {
    local i comma=''
    printf '{\n  "status": "%s",\n  "findings": [' "${STATUSES[worst]}"
    for i in $(in_order); do
        printf '%s\n    {"id": "%s", "severity": "%s", "summary": ' "$comma" "${ids[i]}" "${severities[i]}"
        json_string "${summaries[i]}"
        printf ',\n     "evidence": '
        json_lines "${evidences[i]}"
        printf ',\n     "mend": '
        json_lines "${fixes[i]}"
        printf '}'
        comma=,
    done
    printf '\n  ],\n  "facts": {'
    comma=''
    for i in "${!fact_names[@]}"; do
        printf '%s\n    "%s": ' "$comma" "${fact_names[i]}"
        json_string "${fact_values[i]}"
        comma=,
    done
    printf '\n  },\n  "not_checked": %s\n}\n' "$(json_lines "$(lines "${unchecked[@]}")")"
}

# What explains the log comes first. Checks run from the hardware upwards, so within a severity the deepest
# cause is already first.
in_order() {
    local place severity i
    for place in 0 1 2; do
        for severity in error warning note; do
            for i in "${!ids[@]}"; do
                [[ ${rank[${ids[i]}]-2} == "$place" && ${severities[i]} == "$severity" ]] && echo "$i"
            done
        done
    done
}

json_lines() {
    local rest=$1${1:+$'\n'}
    printf '['
    while [[ -n $rest ]]; do
        json_string "${rest%%$'\n'*}"
        rest=${rest#*$'\n'}
        printf %s "${rest:+, }"
    done
    printf ']'
}

json_string() {
    local text=${1//\\/\\\\}
    text=${text//\"/\\\"}
    printf '"%s"' "${text//[[:cntrl:]]/ }"
}
