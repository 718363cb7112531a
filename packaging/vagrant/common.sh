# What the checks in the guest share.
set -Eeuo pipefail
CONFIG=/etc/sre-daemon/config.toml
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"
    journalctl --no-pager -o cat -n 80 -u sre-daemon
    api /services | jq -cM ".[] | {name, state, warning, figures}"
    api /incidents | jq -cM ".[] | {id, root_cause, state, status, actions}"' ERR

api() {
    curl -fsS -H "Authorization: Bearer $(cat /var/lib/sre-daemon/token)" \
        "http://127.0.0.1:7070$1" "${@:2}"
}
holds() { api "$1" | jq -e "$2"; }
property() { systemctl show --value --property "$2" "$1"; }
passed() { echo "ok ($SECONDS s): $1"; }
eventually() {
    local deadline=$((SECONDS + 240))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { echo "never came true: $*"; return 1; }
        sleep 3
    done
}
calm() {
    eventually holds /overview '.open_incidents == [] and all(.services[]; .state != "failing")'
    latest=$(api /incidents | jq '.[0].id // 0')
}
# answered SERVICE ACTION FILTER: an incident since the last calm has this action.
answered() {
    eventually holds /incidents "any(.[]; .id > $latest and .root_cause == \"$1\"
        and (.state as \$state | any(.actions[]; .action == \"$2\" and $3)))"
}
healed() { answered "$1" "$2" '.outcome == "succeeded" and $state == "resolved"'; }
