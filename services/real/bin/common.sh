# shellcheck shell=bash
# What the set-up, the cases and `control` share. It works only inside a stack's namespaces.
cd /run/stack || exit
export PATH=/run/stack/bin:/usr/sbin:/usr/bin:/sbin:/bin
front=http://127.0.0.1:8080
source /run/stack/etc/services.sh

# within SECONDS COMMAND...: waits until the command succeeds.
within() {
  local end=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS <= end)) || return 1
    sleep 0.1
  done
}

as() { setpriv --reuid="$1" --regid="$1" --clear-groups "${@:2}"; }
own() { install --directory --owner="$1" --group="$1" "${@:2}"; }

pids() { sort "cgroup/$1/cgroup.procs"; }
workers() { pids "$1" | grep --invert-match --line-regexp --file="run/$1.pid"; }
# The id of a main process that has ended may be another's by now.
signal() { pids "$2" | grep --line-regexp --file="run/$2.pid" | xargs -r kill -s "$1"; }
# A short-lived child may be gone by its turn, so the main process decides the outcome.
signal_all() {
  signal "$1" "$2"
  workers "$2" | xargs -r kill -s "$1" || true
}
kill_all() { echo 1 >"cgroup/$1/cgroup.kill"; }

# renews SERVICE COMMAND...: runs the command, and fails unless the service gets new workers.
renews() {
  local before
  before=$(pids "$1")
  "${@:2}"
  within 10 has_more_than "$1" "$before"
}
has_more_than() { [[ -n $(comm -13 <(echo "$2") <(pids "$1")) ]]; }

# pause SERVICE SECONDS
pause() {
  signal_all STOP "$1"
  sleep "$2"
  signal_all CONT "$1"
}

# status PATH [CURL OPTION...]: prints the reply's status, or 000 if there is none. The log is for the availability.
status() {
  curl --silent --max-time 8 --output /dev/null --write-out '%{http_code}\n' "${@:2}" "$front$1" | tee -a logs/statuses.log || true
}

# keep_asking SECONDS PAUSE STATUS PATH [CURL OPTION...]: one client, which must mostly get that
# status. A % in the path becomes a random number.
keep_asking() {
  local end=$((SECONDS + $1)) asked=0 expected=0
  while ((SECONDS < end)); do
    asked=$((asked + 1))
    [[ $(status "${4//%/$RANDOM}" "${@:5}") != "$3" ]] || expected=$((expected + 1))
    sleep "$2"
  done
  echo "$expected of $asked requests for $4 got $3"
  ((2 * expected > asked))
}

# at_once COUNT COMMAND...: fails if any of them does.
at_once() {
  local jobs=() job
  for _ in $(seq "$1"); do
    "${@:2}" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

# spin SECONDS
spin() { timeout "$1" sh -c 'while :; do :; done' || (($? == 124)); }

# block USER PORT: drops that user's packets to the port. The checks run as root, and still pass.
block() {
  nft "add table inet fault; add chain inet fault out { type filter hook output priority 0; }"
  nft add rule inet fault out meta skuid "$1" tcp dport "$2" drop
}
unblock() { nft delete table inet fault; }
