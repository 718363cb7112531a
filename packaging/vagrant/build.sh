#!/bin/bash
# Builds the package in a fresh Debian 12. `cargo xtask package` installs the other tools.
set -euo pipefail
cd /vagrant

# Debian's own Rust and Node are too old.
RUST=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
NODE=v20.20.2
export PATH="$HOME/.cargo/bin:$HOME/node-$NODE-linux-x64/bin:$PATH"

sudo apt-get -q update
sudo DEBIAN_FRONTEND=noninteractive apt-get -q install --yes build-essential ca-certificates curl
if ! command -v rustup; then
    curl -fsS https://sh.rustup.rs |
        sh -s -- -y --profile minimal --default-toolchain "$RUST" --component rust-src
fi
if ! command -v node; then
    curl -fsS "https://nodejs.org/dist/$NODE/node-$NODE-linux-x64.tar.gz" | tar -xzC "$HOME"
fi
cargo xtask package
