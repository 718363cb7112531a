#!/bin/bash
# Records what a release stores and names, for `store::release` to hold later builds to.
#     sudo sre-daemon/tests/it/schemas/record.sh /usr/bin/sre-daemon sre-daemon/tests/it/schemas/release-VERSION.tar.gz
set -euo pipefail
[ "${ISOLATED-}" ] || ISOLATED=1 exec unshare --net --uts "$0" "$(realpath "$1")" "$(realpath "$2")"
daemon=$1 archive=$2
hostname example
ip link set lo up
cd "$(mktemp -d)"
cgroup=$(findmnt -nfo TARGET -t cgroup2)/sre-record-${PWD##*.}
mkdir "$cgroup"
trap 'kill $(jobs -p); wait; rmdir "$cgroup"; rm -r "$PWD"' EXIT
export SRE_CONFIG=running.toml SRE_TOKEN=token-of-the-tests

cat > sre.toml <<'END'
mode = "auto"
listen = "127.0.0.1:7070"
probe = { required = true, cgroup = "CGROUP" }
policy = { max_attempts = 2, verify = "5s", cooldown = "1s" }
store = { keep_seconds = "99y", keep_minutes = "99y" }
notify = [{ kind = "webhook", url = "http://127.0.0.1:9000/hook" }]
llm = { base_url = "http://127.0.0.1:9001/v1", model = "absent" }
END
# service NAME PORT SETTINGS [REPLY]: an nginx that fails while NAME.fault exists.
service() {
    printf '\n[[service]]\nname = "%s"\naddress = "127.0.0.1:%s"\nhealth = "/health"\n%b\n' "$1" "$2" "$3" >> sre.toml
    echo "daemon off; master_process off; pid $1.pid; events {} http { access_log off; server { listen 127.0.0.1:$2; root .;
        if (-f \$document_root/$1.fault) { return 500; } location /health { return 200; } location / { ${4-return 200}; } } }" > "$1.conf"
    (echo 0 > "$cgroup/cgroup.procs" && exec nginx -p "$PWD" -c "$1.conf" -e stderr) &
}
replica() {
    service "$1" "$2" "replica_group = \"replicas\"\ngrace = \"1h\"\nrestart = { command = [\"true\"] }
shift = { away = [\"touch\", \"$1.drained\"], back = [\"rm\", \"$1.drained\"] }"
}
service cured 8001 'restart = { command = ["rm", "cured.fault"] }' 'proxy_pass http://127.0.0.1:8003'
service hopeless 8002 'grace = "3s"\nrestart = { command = ["true"] }'
replica replica-1 8003
replica replica-2 8004
service guarded 8005 'mode = "approve"\nrestart = { command = ["rm", "guarded.fault"] }'
service silenced 8006 'restart = { command = ["rm", "silenced.fault"] }'
sed "s|CGROUP|$cgroup|" sre.toml > running.toml

get() { curl -fsS --noproxy '*' -H "Authorization: Bearer $SRE_TOKEN" "http://127.0.0.1:7070$1" "${@:2}"; }
sql() { "$daemon" sql "$1" --format "${2-csv}"; }
await() {
    for _ in {1..90}; do sql "SELECT 'found' FROM $1" | grep -qx found && return; sleep 1; done
    echo "never saw: $1" && return 1
}
"$daemon" run &
running=$!
while sleep 0.2; do curl -s --noproxy '*' -o /dev/null http://127.0.0.1:8001/items/7 || true; done &
sleep 15
get /services/replica-1/deployed -X POST
touch cured.fault
await "incidents WHERE root_cause = 'cured' AND state = 'resolved'"
touch hopeless.fault
await "incidents WHERE root_cause = 'hopeless' AND state = 'unresolved'"
touch guarded.fault
await "incidents WHERE root_cause = 'guarded' AND state = 'awaiting_approval'"
touch replica-2.fault
await "actions WHERE service = 'replica-2' AND action = 'restart'"
"$daemon" silence silenced --for 1h --reason "moving racks"
sleep 2

mkdir -p said/{flags,rows,api}
get /metrics > said/metrics.txt
for route in incidents overview learning; do get /$route > said/api/$route.json; done
kill $running && wait $running
date -u +%FT%TZ > said/stopped_at
"$daemon" openapi > said/openapi.json
for command in $("$daemon" help | sed -n '/^Commands/,/^$/s/^  \([a-z-]*\).*/\1/p' | grep -vx help); do
    env -u SRE_CONFIG "$daemon" help "$command" > "said/flags/$command.txt"
done
sql "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal ORDER BY table_name, column_index" json > said/columns.json
for table in $(sql "SHOW TABLES" | tail -n +2); do sql "FROM $table" json > "said/rows/$table.json"; done
for macro in latency_percentiles route_latency; do
    sql "FROM $macro('-infinity', 'infinity')" json > "said/rows/$macro('-infinity', 'infinity').json"
done
tar -czf "$archive" --owner=0 --group=0 sre.toml ./*.conf ./*.fault ./*.drained data/db said
