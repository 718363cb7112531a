# What the checks of the runtimes share: the installed package, and a site to run as a unit or an image.
source /vagrant/packaging/vagrant/common.sh
dpkg --install /vagrant/target/dist/sre-daemon_*.deb

# A site that hangs while the file `hang` is there, which a start removes.
mkdir -p /srv/site/cgi-bin /srv/shop
cp /bin/busybox /srv/site
cat >/srv/site/cgi-bin/order <<'END'
#!/busybox sh
while [ -e ../hang ]; do /busybox sleep 5; done
read status <../status
printf 'Status: %s\r\nContent-Length: 0\r\n\r\n' $status
END
chmod +x /srv/site/cgi-bin/order
ln -sf /bin/busybox /busybox
echo 200 >/srv/site/status
# image ENGINE TAG STATUS START
image() {
    cp -r /srv/site /tmp/image-$2
    echo "$3" >/tmp/image-$2/status
    echo "$4" >/tmp/image-$2/start
    tar -cC /tmp/image-$2 . | $1 import --change 'CMD ["/busybox", "sh", "/start"]' \
        --change "ENV RELEASE=$2" - "localhost/site:$2"
    rm -r /tmp/image-$2
}
serve='/busybox rm -f /hang; trap exit TERM; /busybox httpd -f -h / & wait'

mkfifo /run/never
# clients PORT...: a request a second to each.
clients() {
    for port in "$@"; do
        systemd-run --unit "client-$port" bash -c "while ! read -t 1 <> /run/never; do
            (exec 3<>/dev/tcp/127.0.0.1/$port && printf 'GET /cgi-bin/order HTTP/1.0\r\n\r\n' >&3 && read -t 5 -d '' -u 3) &
        done 2>/dev/null"
    done
}
state() { eventually holds /services "any(.[]; .name == \"$1\" and .state == \"$2\")"; }
rests() {
    for name in "$@"; do state "$name" healthy; done
    sleep 20 # for a baseline, and for the version to prove itself
    calm
}
hang() { touch "/proc/$("$1" inspect --format '{{.State.Pid}}' "$2")/root/hang"; }
