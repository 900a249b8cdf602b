# Builds the crate named plugin.
. "$(dirname "$0")/../scripts/common.sh"
target=wasm32-wasip2

has cargo || missing Rust "curl -fsS https://sh.rustup.rs | sh -s -- -y --target $target"
[ -d "$(rustc --print target-libdir --target $target)" ] ||
    missing "Rust's $target target" "rustup target add $target"

folder=${CARGO_TARGET_DIR:-target}
cargo build --release --target $target --target-dir "$folder"
cp "$folder/$target/release/plugin.wasm" "$output"
