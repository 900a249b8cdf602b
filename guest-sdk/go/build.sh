# Builds the main package in this folder, or the one that the argument names.
. "$(dirname "$0")/../scripts/common.sh"

# Any Go from 1.21 fetches the release that go.mod asks for.
case $(go version 2>/dev/null) in
"" | *" go1.1"[0-9][.\ ]* | *" go1.20"[.\ ]*)
    case $(uname -m) in
    aarch64 | arm64) cpu=arm64 ;;
    *) cpu=amd64 ;;
    esac
    archive=https://go.dev/dl/go1.27.5.$(uname -s | tr '[:upper:]' '[:lower:]')-$cpu.tar.gz
    missing_package "Go 1.27" go go \
        "mkdir -p ~/.local && curl -fsSL $archive | tar -xzC ~/.local && export PATH=~/.local/go/bin:\$PATH"
    ;;
esac

# The SDK takes the memory that the host writes to from the runtime, by a name that is internal.
GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -trimpath -buildvcs=false \
    -ldflags='-s -checklinkname=0' -o "$output" "${1:-.}"
