use super::*;

/// Statements as PHP's own driver sends them.
const SCRIPT: &str = r#"
mysqli_report(MYSQLI_REPORT_OFF);
$db = new mysqli($argv[1], 'app', 'right', 'shop', $argv[2]);
$update = $db->prepare('UPDATE t SET n = ? WHERE n = 1');
$select = $db->prepare('SELECT n, ? FROM t');
for ($i = 0; $i < 100; $i++) {
    $update->execute([1]);
    $select->execute([$i]);
    $select->get_result()->fetch_all();
}
$db->multi_query('SHOW TABLES; SELECT 1; DO 2');
do { $db->store_result(); } while ($db->next_result());
$db->query("SELECT repeat('x', 17000000)");
$db->query('INSERT INTO t VALUES (1)');
$db->prepare('SELEC');
$db->ping();
"#;

#[test]
fn mariadb_from_php_and_its_own_clients() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let (ip, port, data) = (address.ip(), address.port(), folder.path().display());
    let setup = "FLUSH PRIVILEGES; CREATE DATABASE shop; CREATE USER app IDENTIFIED BY 'right';\n\
                 GRANT ALL ON shop.* TO app; CREATE TABLE shop.t (n int PRIMARY KEY) SELECT 1 n;\n";
    std::fs::write(folder.path().join("setup"), setup.replace("; ", ";\n")).unwrap();
    let common =
        format!("--no-defaults --user=root --datadir={data}/data --innodb-log-file-size=4M");
    succeed(&format!(
        "mariadb-install-db {common} --skip-test-db --skip-name-resolve"
    ));
    let server = cgroup.spawn(&mut command(&format!(
        "/usr/sbin/mariadbd {common} --bind-address={ip} --port={port} --socket={data}/socket \
         --init-file={data}/setup --skip-name-resolve --max-allowed-packet=64M"
    )));
    let at = format!("--no-defaults -h {ip} -P {port} -u app");
    let client = |options: &str, statement: &str| {
        finish(command(&format!("mariadb {at} {options} shop -e")).arg(statement))
    };
    assert!(eventually(|| client("-pright", "DO 1")));

    let mut watch = watch(&cgroup, "db", address, Protocol::Auto);
    let (host, port) = (ip.to_string(), port.to_string());
    assert!(finish(
        Command::new("php").args(["-r", SCRIPT, &host, &port])
    ));
    succeed(&format!(
        "mariadb-slap {at} -pright --create-schema=shop -c 4 --number-of-queries=400 -q COMMIT"
    ));
    assert!(!client(
        "-pright",
        "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1021"
    ));
    assert!(!client("-pwrong", "DO 1"));
    let seen = watch.expect(&[
        ("db UPDATE Ok", 100),
        ("db SELECT Ok", 101),
        ("db SHOW Ok", 1),
        ("db COMMIT Ok", 400),
        ("db PING Ok", 1),
        // The driver allows several statements, and forbids them again.
        ("db SET Ok", 2),
        ("db INSERT Rejected DUPLICATE", 1),
        ("db PREPARE Rejected SYNTAX", 1),
        ("db _OTHER Error DISK_FULL", 1),
        ("db CONNECT Rejected ACCESS_DENIED", 1),
    ]);
    assert!(all_spoke(seen, Protocol::Mysql));

    server.freeze();
    let _ungreeted = TcpStream::connect(address).unwrap();
    watch.until(|seen| seen.load("db").waiting == 1);
}
