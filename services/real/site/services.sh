# shellcheck shell=bash disable=SC2034
describe() {
  case $1 in
    nginx) user=www-data port=8080 command=(nginx -e stderr -c /run/stack/etc/nginx.conf) ;;
    php-fpm)
      local versions=(/usr/sbin/php-fpm*)
      user=www-data port=9000 command=("${versions[-1]}" --fpm-config /run/stack/etc/php-fpm.conf)
      ;;
    mariadb) user=mysql port=3306 command=(mariadbd --defaults-file=/run/stack/etc/mariadb.cnf) ;;
  esac
}

admin=(--no-defaults --host=127.0.0.1 --user=root)
sql() { mariadb "${admin[@]}" --execute="$1" "${2-wordpress}"; }

# shellcheck disable=SC2154
roll_back() {
  case $name in
    nginx) cp previous/nginx.conf etc/; signal HUP nginx ;;
    php-fpm) find www/wp-content/mu-plugins -type f ! -name plugin.php -delete ;;
  esac
}
