#!/bin/bash
# Runs inside the guest: the package under a real systemd.
source /vagrant/packaging/vagrant/common.sh
break_it() { api /break-it --json "{\"service\": \"$1\", \"mode\": \"$2\"}" >/dev/null; }
gateway_pid() { jq .pid /var/lib/sre-daemon/run/gateway.json; }

# An emulated processor can't serve the usual rate, and at a low one a recovery takes longer to show.
mkdir /etc/sre-daemon
sed '/^\[policy\]/a verify = "60s"' /vagrant/packaging/vagrant/config.toml >$CONFIG
SHOP_RATE=1 /vagrant/packaging/vagrant/install.sh
passed "the install script ran, and the daemon told systemd that it is ready"
eventually holds /services 'any(.[]; .name == "orders-1" and .figures.requests > 0
    and (.calls | index("inventory")))'
passed "it counts requests and finds calls"

[[ $(api /) = *'<script'* ]]
passed "the dashboard is served"

calm
before=$(property shop-inventory InvocationID)
break_it inventory hang
healed inventory restart
[ "$(property shop-inventory InvocationID)" != "$before" ]
passed "a hung unit was healed by systemctl restart"

calm
systemctl stop shop-notification
eventually holds /services 'any(.[]; .name == "notification" and .state == "stopped")'
sleep 10 # time for a second thought
[ "$(property shop-notification ActiveState)" = inactive ]
systemctl start shop-notification
passed "a unit that was stopped on purpose stayed stopped"

calm
echo "# An edit of the operator's." >>$CONFIG
kept() {
    cat $CONFIG /etc/sre-daemon/env /var/lib/sre-daemon/{token,read-token}
    gateway_pid
    sre-daemon sql --format csv "SELECT id, root_cause, state FROM incidents WHERE id <= $latest ORDER BY id"
}
state=$(kept)
before=$(property sre-daemon InvocationID)
dpkg --install /vagrant/upgrade.deb
[ "$(property sre-daemon InvocationID)" != "$before" ]
[ "$(kept)" = "$state" ]
curl -fsS http://127.0.0.1:8000/checkout >/dev/null
passed "an upgrade restarted the daemon, and kept configuration, token, incidents and gateway"

calm
systemctl kill --signal KILL shop-notification
healed notification restart
passed "a failed unit was started again"

calm
break_it orders-1 degraded
answered orders-1 traffic_shift '(.outcome | test("contained|succeeded"))'
calm
kill -KILL "$(gateway_pid)"
healed gateway restart
passed "the gateway, which runs as another user, was steered and respawned"

systemctl kill --kill-whom main --signal STOP sre-daemon
was_restarted() { [ "$(property sre-daemon NRestarts)" = 1 ] && api /health; }
eventually was_restarted
passed "the watchdog replaced a frozen daemon"

systemctl stop shop-traffic sre-daemon
sre-daemon stop-owned
systemctl start docker
mkdir /tmp/image && cp /bin/busybox /tmp/image && echo hello >/tmp/image/index.html
tar -cC /tmp/image . | docker import - site
docker run --detach --name site --publish 127.0.0.1:8080:80 --stop-timeout 0 site /busybox httpd -f
eventually curl -fsS http://127.0.0.1:8080/
sre-daemon init --force
grep -qx 'restart = { container = "site" }' $CONFIG
grep -qx 'restart = { systemd = "shop-inventory.service" }' $CONFIG
systemctl start sre-daemon
is_counted() {
    curl -sS "http://127.0.0.1:8080/$1"
    holds /services/site/routes "any(.[]; .route == \"/$1\")"
}
eventually is_counted cart
docker restart site
eventually is_counted order
passed "init found the units and a Docker container, which was followed through a restart"

docker stop site
systemctl stop sre-daemon
cat >/etc/nginx/sites-enabled/default <<'END'
server {
    listen 127.0.0.1:80;
    root /var/www/html;
    location ~ \.php$ { include snippets/fastcgi-php.conf; fastcgi_pass unix:/run/php/php-fpm.sock; }
}
END
cat >/var/www/html/index.php <<'END'
<?php (new mysqli("localhost", "www-data"))->query("SELECT 7");
END
systemctl start mariadb php8.2-fpm nginx
mariadb -e "CREATE USER 'www-data'@localhost IDENTIFIED VIA unix_socket"
mv $CONFIG $CONFIG.aside
systemctl start sre-daemon
eventually holds /services '["nginx", "php8.2-fpm", "mariadb"] - map(.name) == []'
for _ in {1..10}; do curl -fsS http://127.0.0.1/index.php; done
eventually holds /services/php8.2-fpm/routes 'map([.route, .requests]) == [["/index.php", 10]]'
eventually holds /services/mariadb/routes 'any(.[]; .route == "SELECT ?" and .requests == 10)'
holds /services 'map({(.name): .}) | add | .nginx.calls == ["php8.2-fpm"] and .["php8.2-fpm"].calls == ["mariadb"]
    and .["php8.2-fpm"].protocol == "fastcgi" and .mariadb.protocol == "mysql" and .mariadb.hidden == null'
api /services | jq -cM 'map(.name)'
mv $CONFIG.aside $CONFIG
passed "with no configuration, it mapped a PHP site and counted the requests on its Unix sockets"

dpkg --purge sre-daemon
[ "$(property sre-daemon ActiveState)" = inactive ]
[ -s $CONFIG ]
[ -s /var/lib/sre-daemon/db/sre.duckdb ]
passed "removal stopped the daemon, and left configuration and data"
