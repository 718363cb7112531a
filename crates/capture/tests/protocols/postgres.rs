use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use nix::unistd::User;

use super::*;

/// Debian keeps the server's programs off the PATH, in a folder for each version.
fn postgres_program(name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("install postgresql");
    let programs = versions
        .flatten()
        .map(|version| version.path().join("bin").join(name));
    let program: Option<PathBuf> = programs.filter(|program| program.exists()).max();
    let owner = User::from_name("postgres").unwrap().unwrap();
    let mut command = Command::new(program.expect("install postgresql"));
    command
        .uid(owner.uid.as_raw())
        .gid(owner.gid.as_raw())
        .current_dir("/");
    command
}

/// Returns the server, and the options by which its clients reach it.
fn start_postgres(cgroup: &Cgroup, address: SocketAddr, folder: &TempDir) -> (Process, String) {
    let owner = User::from_name("postgres")
        .unwrap()
        .expect("install postgresql");
    nix::unistd::chown(folder.path(), Some(owner.uid), None).unwrap();
    let mut initdb = postgres_program("initdb");
    assert!(finish(
        initdb
            .args(["--no-sync", "--auth=trust", "--no-locale"])
            .arg(folder.path())
    ));
    let at = format!("-h {} -p {}", address.ip(), address.port());
    let mut postgres = postgres_program("postgres");
    postgres
        .args(at.split(' '))
        .args(["-F", "-k", "", "-D"])
        .arg(folder.path());
    // It is killed in the end, and would leave its segments in /dev/shm.
    let server = cgroup.spawn(postgres.args(["-c", "dynamic_shared_memory_type=mmap"]));
    assert!(eventually(|| finish(&mut command(&format!(
        "pg_isready {at} -U postgres"
    )))));
    (server, at)
}

#[test]
fn postgres_from_pgbench_and_psql() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let (_server, at) = start_postgres(&cgroup, address, &folder);
    let psql = |statement: &str| {
        finish(command(&format!("psql -X {at} -U postgres -o /dev/null -c")).arg(statement))
    };
    assert!(psql(
        "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)"
    ));
    let script = folder.path().join("script.sql");
    let pgbench = |mode: &str, statements: &str| {
        std::fs::write(&script, statements).unwrap();
        succeed(&format!(
            "pgbench {at} -U postgres -n -c 2 -t 50 -M {mode} -f {} postgres",
            script.display()
        ));
    };

    let mut watch = watch(&cgroup, "db", address, Protocol::Postgres);
    for mode in ["simple", "extended", "prepared"] {
        pgbench(
            mode,
            "BEGIN;\nUPDATE t SET n = 1;\nSELECT * FROM t;\nCOMMIT;",
        );
    }
    pgbench(
        "extended",
        "\\startpipeline\nSELECT 1;\nDELETE FROM t WHERE n = 2;\n\\endpipeline",
    );
    assert!(psql(
        "SELECT repeat('x', 3000000) UNION ALL SELECT generate_series(1, 9999)::text"
    ));
    assert!(!psql("INSERT INTO t VALUES (1)"));
    assert!(!psql("DO $$ BEGIN RAISE disk_full; END $$"));
    assert!(!finish(&mut command(&format!(
        "psql -X {at} -U nobody postgres"
    ))));
    let seen = watch.expect(&[
        ("db BEGIN Ok", 300),
        ("db UPDATE Ok", 300),
        ("db SELECT Ok", 401),
        ("db COMMIT Ok", 300),
        ("db DELETE Ok", 100),
        ("db INSERT Rejected 23", 1),
        ("db DO Error 53", 1),
        ("db CONNECT Rejected 28", 1),
    ]);
    assert!(all_spoke(seen, Protocol::Postgres));
}

#[test]
fn pgbouncers_own_failures_are_errors_and_a_clients_mistakes_are_not() {
    let (cgroup, folder) = (Cgroup::new(), TempDir::new().unwrap());
    let (behind, address) = (free_address(), free_address());
    let (_server, _) = start_postgres(&cgroup, behind, &folder);
    let (ip, port, users) = (address.ip(), address.port(), folder.path().join("users"));
    std::fs::write(&users, "\"postgres\" \"right\"\n").unwrap();
    let settings = folder.path().join("pgbouncer.ini");
    let text = format!(
        "[databases]\npostgres = host={ip} port={}\ndead = host={ip} port={}\n\
         [pgbouncer]\nlisten_addr = {ip}\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = plain\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 1\n\
         query_wait_timeout = 2\nclient_login_timeout = 3\n",
        behind.port(),
        free_address().port(),
        users.display()
    );
    std::fs::write(&settings, text).unwrap();
    let _pooler = cgroup.spawn(command("/usr/sbin/pgbouncer -q -u postgres").arg(&settings));
    assert!(eventually(|| TcpStream::connect(address).is_ok()));
    let mut watch = watch(&cgroup, "pool", address, Protocol::Postgres);
    let psql = |password: &str, database: &str| {
        let mut psql = command(&format!(
            "psql -XAt -h {ip} -p {port} -U postgres {database}"
        ));
        psql.env("PGPASSWORD", password);
        psql
    };

    let mut holder = Process::spawn(&mut psql("right", "postgres"));
    let mut input = holder.child.stdin.as_ref().unwrap();
    input.write_all(b"BEGIN;\n").unwrap();
    assert_eq!(holder.read_line(), "BEGIN");
    let fails = |password, database| !finish(psql(password, database).args(["-c", "SELECT 1"]));
    assert!(fails("right", "postgres"), "the pool is full");
    assert!(fails("right", "dead"));
    assert!(fails("wrong", "postgres"));
    assert!(fails("right", "missing"));
    watch.expect(&[
        ("pool BEGIN Ok", 1),
        ("pool SELECT Error 08", 1),
        ("pool CONNECT Error 08", 1),
        ("pool CONNECT Rejected 08", 2),
    ]);
}
