#!/bin/bash
# Runs inside the guest: one line heals under systemd, Docker, Compose and Podman.
source /vagrant/packaging/vagrant/site.sh

systemctl start docker
for engine in docker podman; do
    image $engine 1 200 "$serve"
    image $engine crashes 200 'echo "ERROR no such column" >&2; exit 1'
done
image docker 2 200 "$serve"
image docker fails 500 "$serve"

cat >/etc/systemd/system/shop-api.service <<'END'
[Service]
ExecStartPre=rm -f /srv/site/hang
ExecStart=/busybox httpd -f -h /srv/site -p 127.0.0.1:8081
END
cat >/etc/nginx/sites-enabled/default <<'END'
server {
    listen 127.0.0.1:80;
    location / { proxy_pass http://127.0.0.1:8082; }
}
END
cat >/srv/shop/compose.yaml <<'END'
services:
  web:
    image: localhost/site:${TAG}
    restart: unless-stopped
    ports: ["127.0.0.1:8082:80"]
    environment: { COLOUR: green }
    volumes: ["uploads:/uploads", "/cache"]
volumes:
  uploads:
END
compose() { TAG=$1 docker-compose --file /srv/shop/compose.yaml "${@:2}"; }
web() { docker ps --quiet --all --no-trunc --filter label=com.docker.compose.service=web; }
cart() { docker run --detach --name shop-cart --publish 127.0.0.1:8083:80 "localhost/site:$1"; }
search() { podman run --detach --replace --name shop-search --publish 127.0.0.1:8084:80 --volume index:/index "localhost/site:$1"; }
systemctl daemon-reload
systemctl restart shop-api nginx
compose 1 up --detach
cart 1
search 1
clients 80 8081 8083 8084

cat >$CONFIG <<'END'
mode = "auto"
[discover]
heal = ["shop-*", "nginx"]
modes = { rollback = "auto" }
END
systemctl start sre-daemon
rests nginx shop-{api,web,cart,search}
sre-daemon check | tee /tmp/check
grep -q 'nginx: restart (auto), reload (auto), by systemd' /tmp/check
grep -q 'shop-web: restart (auto), rollback (auto), by Docker' /tmp/check
grep -q 'shop-search: restart (auto), rollback (auto), by Podman' /tmp/check
holds /services 'any(.[]; .name == "nginx" and .calls == ["shop-web"])'
passed "three lines granted the units and the containers"

compose 2 up --detach
rests nginx shop-web
systemctl stop shop-api
docker pause shop-cart
podman stop shop-search
compose 2 stop
for name in shop-{api,web,cart,search}; do state $name stopped; done
sleep 70 # longer than any doubt
systemctl start shop-api
docker unpause shop-cart
podman start shop-search
compose 2 start
rests nginx shop-{api,web,cart,search}
holds /incidents 'all(.[]; .announced == false and .actions == [])'
passed "a good image, a stop and a pause were left alone, and paged nobody"

touch /srv/site/hang
healed shop-api restart
hang docker "$(web)"
healed shop-web restart
hang podman shop-search
healed shop-search restart
passed "a hung unit and hung containers were restarted"

rests nginx shop-web
# Compose 1 adds a variable `affinity:…` of its own at each `up`.
settings() {
    docker inspect "$(web)" | jq -S '.[0] | [.Name, (.Mounts | sort_by(.Destination) | map([.Name, .Destination])),
        (.Config.Env | map(select(test("^affinity:") | not)) | sort), .HostConfig.PortBindings, .HostConfig.RestartPolicy, (.NetworkSettings.Networks | keys), .Image]'
}
good=$(settings)
compose fails up --detach
healed shop-web rollback
[ "$(settings)" = "$good" ]
rests nginx shop-web
compose crashes up --detach
healed shop-web rollback
[ "$(settings)" = "$good" ]
compose 1 up --detach
[ "$(web | wc -l)" = 1 ]
calm
search crashes
healed shop-search rollback
[ "$(podman inspect --format '{{(index .Mounts 0).Name}}' shop-search)" = index ]
passed "bad images were rolled back, with their settings, and Compose still knew its container"

rests nginx shop-{web,cart}
docker rm --force shop-cart
cart crashes
# Between the steps of the swap, where the service has no container of its name.
grep -m1 --quiet . < <(docker events --filter event=rename --filter container=shop-cart.sre-last)
systemctl kill --signal KILL sre-daemon
eventually curl -fsS http://127.0.0.1:8083/cgi-bin/order
has_adopted() { [[ $(journalctl -u sre-daemon) = *'an earlier daemon ran to roll shop-cart back'* ]]; }
eventually has_adopted
is_alone() { [ "$(docker ps --all --filter name=shop-cart --format '{{.Names}}')" = shop-cart ]; }
eventually is_alone
passed "a rollback that was killed halfway was finished by the next daemon"

rests shop-{api,cart}
from=$(date --iso-8601=seconds)
systemctl kill --kill-whom main --signal STOP docker
touch /srv/site/hang
healed shop-api restart
eventually holds /services 'any(.[]; .name == "shop-cart" and (.warning | test("Docker does not answer")))'
gap=$(sre-daemon sql --format json "SELECT max(gap) AS gap FROM (SELECT epoch(time - lag(time) OVER (ORDER BY time)) AS gap
    FROM host WHERE time > '$from')" | jq '.[0].gap')
systemctl kill --kill-whom main --signal CONT docker
jq -en "$gap < 2"
passed "with Docker frozen, a unit was healed, and the longest gap between ticks was $gap s"
sre-daemon incidents
systemctl stop 'client-*'
