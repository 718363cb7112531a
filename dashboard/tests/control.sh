#!/bin/sh
# control.sh start|restart|freeze NAME. Each program has a cgroup below ./cgroup, and its command in NAME.sh.
name=$2
group=$(cat cgroup)/$name

start() {
  mkdir -p "$group"
  setsid sh -c 'echo $$ >"$1/cgroup.procs"; . "./$2.sh"' sh "$group" "$name" </dev/null >>"$name.log" 2>&1 &
}

case $1 in
  start) start ;;
  freeze) xargs kill -STOP <"$group/cgroup.procs" ;;
  restart)
    echo 1 >"$group/cgroup.kill"
    until grep -q 'populated 0' "$group/cgroup.events"; do sleep 0.05; done
    start
    ;;
esac
