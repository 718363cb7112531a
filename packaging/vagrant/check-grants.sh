#!/bin/bash
# Runs inside the guest: what else a runtime gives with no table, and HTTPS under the packaged unit.
source /vagrant/packaging/vagrant/site.sh

# It uses up its memory once the file `leak` is there.
leaks='cd ${SITE:-/}; /busybox rm -f hang leak; trap exit TERM; /busybox httpd -f -p ${PORT:-80} &
    until [ -e leak ]; do /busybox sleep 2; done; x=x; while :; do x=$x$x; done'
systemctl start docker
image docker 1 200 "$leaks"
image docker 2 200 "$leaks"
image docker fails 500 "$leaks"
image podman 1 200 "$serve"

cat >/srv/shop/compose.yaml <<'END'
name: blog
services:
  web:
    image: localhost/site:${TAG}
    labels: { sre-daemon.heal: "true" }
    ports: ["127.0.0.1:8082:80"]
    mem_limit: 32m
  feed:
    image: localhost/site:1
    labels: { sre-daemon.heal: "true" }
    scale: 2
    healthcheck:
      test: [CMD, /busybox, test, "!", -e, /hang]
      interval: 15s
      retries: 1
END
compose() { TAG=$1 /vagrant/docker-compose --progress plain --file /srv/shop/compose.yaml "${@:2}"; }
started() { docker inspect --format '{{.State.StartedAt}}' "$@"; }
compose 1 up --detach

echo "$leaks" >/srv/site/start
cat >/etc/systemd/system/shop-api.service <<'END'
[Service]
Environment=SITE=/srv/site PORT=8081
ExecStart=/busybox sh /srv/site/start
ExecReload=rm -f /srv/site/hang
MemoryMax=32M
END
podman create --name shop-search --publish 127.0.0.1:8084:80 localhost/site:1
podman generate systemd --new --name --container-prefix '' shop-search >/etc/systemd/system/shop-search.service
podman rm shop-search
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop -keyout /srv/shop/key -out /srv/shop/certificate
cat >/etc/nginx/sites-enabled/default <<'END'
server {
    listen 127.0.0.1:443 ssl;
    ssl_certificate /srv/shop/certificate;
    ssl_certificate_key /srv/shop/key;
    return 204;
}
END
systemctl daemon-reload
systemctl start shop-api shop-search nginx
clients 8081 8082 8084

cat >$CONFIG <<'END'
mode = "auto"
[discover]
heal = ["shop-*"]
modes = { rollback = "auto" }
[[service]]
name = "nginx"
protocol = "https"
END
systemctl start sre-daemon
rests blog-web blog-feed{,-2} shop-{api,search}
sre-daemon check | tee /tmp/check
grep -q 'blog-feed-2: restart (auto), rollback (auto), by Docker' /tmp/check
passed "a label granted the containers of Compose $(compose 1 version --short)"

before=$(property shop-api InvocationID)
other=$(started blog-feed-1)
unit=$(property shop-search InvocationID)
touch /srv/site/hang
healed shop-api reload
[ "$(property shop-api InvocationID)" = "$before" ]
passed "a unit that has a reload was healed by that"
hang docker blog-feed-2
healed blog-feed-2 restart
[ "$(started blog-feed-1)" = "$other" ]
passed "the replica that failed its own health check was restarted, and the other was not"
hang podman shop-search
healed shop-search restart
[ "$(property shop-search InvocationID)" != "$unit" ]
passed "a container that systemd runs was restarted through its unit"

rests blog-web shop-api
for victim in shop-api:/srv/site "blog-web:/proc/$(docker inspect --format '{{.State.Pid}}' blog-web-1)/root"; do
    touch "${victim#*:}/leak"
    healed "${victim%:*}" restart
    holds /incidents "any(.[]; .id > $latest and .root_cause == \"${victim%:*}\" and .cause.kind == \"out_of_memory\")"
done
passed "a unit and a container that were killed for memory got that cause, and were restarted"

rests blog-web
compose 2 up --detach
rests blog-web
compose fails up --detach
healed blog-web rollback
compose 1 up --detach
[ "$(docker ps --all --quiet --filter label=com.docker.compose.service=web | wc -l)" = 1 ]
rests blog-web
compose 1 down
sleep 70 # longer than any doubt
holds /incidents "all(.[]; .id <= $latest or .announced == false and .actions == [])"
passed "Compose's bad image was rolled back, and its down paged nobody"

is_read() {
    curl -fsSk https://127.0.0.1/orders/17
    holds /services/nginx/routes 'any(.[]; .route == "/orders/{id}")'
}
eventually is_read
passed "HTTPS was read under the packaged unit"
sre-daemon incidents
systemctl stop 'client-*'
