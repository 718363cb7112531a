use super::*;

const SCRIPT: &str = r#"<?php
match (parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH)) {
    '/big' => print(str_repeat('x', 3000000)),
    '/busy' => header('Retry-After: 1', true, 503),
    '/fatal' => missing(),
    '/dies' => posix_kill(getmypid(), 9),
    default => print('ok'),
};
"#;

#[test]
fn php_fpm_behind_nginx() {
    let (cgroup, folder) = (Cgroup::new(), TempDir::new().unwrap());
    let (front, address, root) = (free_address(), free_address(), folder.path().display());
    let settings = format!(
        "[global]\nerror_log = /dev/null\n[www]\nuser = root\nlisten = {address}\n\
         pm = static\npm.max_children = 4\n"
    );
    std::fs::write(folder.path().join("conf"), settings).unwrap();
    std::fs::write(folder.path().join("index.php"), SCRIPT).unwrap();
    let programs = std::fs::read_dir("/usr/sbin")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    let fpm = programs
        .filter(|path| path.to_string_lossy().contains("/php-fpm"))
        .max();
    let fpm = fpm.expect("install php-fpm");
    let _fpm = cgroup.spawn(&mut command(&format!(
        "{} -FR -y {root}/conf",
        fpm.display()
    )));
    assert!(eventually(|| TcpStream::connect(address).is_ok()));
    let _nginx = cgroup.nginx(&format!(
        "upstream php {{ server {address} max_fails=0; keepalive 2; }} \
         server {{ listen {front}; include /etc/nginx/fastcgi_params; \
         fastcgi_param SCRIPT_FILENAME {root}/index.php; location / {{ fastcgi_pass php; }} \
         location /kept {{ fastcgi_pass php; fastcgi_keep_conn on; }} }}"
    ));
    let mut watch = watch(&cgroup, "php", address, Protocol::Fastcgi);
    succeed(&format!(
        "h2load --h1 -n 200 -c 2 http://{front}/orders/7?secret"
    ));
    for path in ["big", "busy", "fatal", "dies"] {
        succeed(&format!("h2load --h1 -n 1 http://{front}/{path}"));
    }
    succeed(&format!(
        "h2load --h1 -n 100 -d {root}/conf http://{front}/kept"
    ));
    let seen = watch.expect(&[
        ("php GET /orders/{id} 200", 200),
        ("php POST /kept 200", 100),
        ("php GET /big 200", 1),
        ("php GET /busy 503", 1),
        ("php GET /fatal 500", 1),
        ("php GET /dies Dropped", 1),
    ]);
    assert!(all_spoke(seen, Protocol::Fastcgi));
    assert_eq!(seen.count(|row| row.intended), 1);
}
