//! Tells the binary where to find DuckDB's library.

fn main() {
    // Beside the binary in a tarball, and in its own folder in the Debian package.
    println!("cargo:rustc-link-arg=-Wl,-rpath,$ORIGIN:$ORIGIN/../lib/sre-daemon");
    // A release runs as root, so it never loads from the checkout.
    if let (Ok("debug"), Ok(dir)) = (
        std::env::var("PROFILE").as_deref(),
        std::env::var("DUCKDB_LIB_DIR"),
    ) {
        println!("cargo:rustc-link-arg=-Wl,-rpath,{dir}");
    }
    println!("cargo:rerun-if-env-changed=DUCKDB_LIB_DIR");
    println!("cargo:rerun-if-changed=../dashboard/dist");
}
