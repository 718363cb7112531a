# shellcheck shell=bash disable=SC2034
describe() {
  user=www-data
  case $1 in
    haproxy) user=haproxy port=8080 command=(haproxy -W -f /run/stack/etc/haproxy.cfg) ;;
    python) port=8001 command=(python3 /run/stack/etc/billing.py 8001) ;;
    java) port=8002 command=(java -cp /run/stack/etc Billing 8002) ;;
    native) port=8003 command=(/run/stack/etc/billing 8003) ;;
  esac
}
