#!/bin/bash
# Builds the release files into target/dist, on x86-64 Debian or Ubuntu: `release.sh [linux] [windows]`.
# docs/releasing.md lists them, and the tools that this needs.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."
umask 022

GLIBC=2.28
ZIGBUILD=0.24.0

fail() {
    echo "release.sh: $*" >&2
    exit 1
}

systems=("$@")
[ $# -gt 0 ] || systems=(linux windows)
for system in "${systems[@]}"; do
    [[ $system == linux || $system == windows ]] || fail "$system is neither linux nor windows"
done
for tool in cargo dpkg-deb git jq objdump python3 zip; do
    command -v "$tool" > /dev/null || fail "$tool is needed"
done
# The source archive has to be what the programs were built from.
[ -z "$(git status --porcelain)" ] || fail "commit or stash your changes first"

commit=$(git rev-parse --short=10 HEAD)
package=$(cargo metadata --locked --no-deps --format-version 1)
target=$(jq -r .target_directory <<< "$package")
version=$(jq -r '.packages[0].version' <<< "$package")
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH
# Between releases, the time makes dpkg take a later build for an upgrade.
if [ -z "$(git tag --points-at HEAD --list "v$version" "$version")" ]; then
    version+=+$(date -ud "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M).$commit
fi
name=mersennary-$version

# Panic messages would otherwise name the builder's home folder.
export RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
dist=$stage/dist
mkdir "$dist" "$stage/copyleft"

pack_tar() {
    tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
        -c "$1" | gzip -n > "$dist/$1.tar.gz"
}

# Prints the name, version, licence, authors and folder of each crate in a target's program.
linked_crates() {
    local linked
    linked=$(cargo tree --locked --target "$1" -e normal,no-proc-macro --prefix none | cut -d ' ' -f 1,2)
    cargo metadata --locked --filter-platform "$1" --format-version 1 | jq -r --arg linked "$linked" '
        .packages[] | select(.source and ("\(.name) v\(.version)" | IN($linked | split("\n")[])))
        | [.name, .version, .license, (.authors | join(", ")), (.manifest_path | rtrimstr("/Cargo.toml"))]
        | join("|")'
}

# Fills a folder with what every system gets: add_documents TARGET FOLDER
add_documents() {
    local licenses=$2/licenses crates crate number license authors folder text
    mkdir -p "$licenses"
    cp -r README.md CHANGELOG.md ARCHITECTURE.md worktodo.example docs "$2"
    cp LICENSE-APACHE LICENSE-MIT /usr/share/common-licenses/{CC0-1.0,GPL-3,LGPL-3} "$licenses"
    cp "$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html" "$licenses/rust-std.html"
    sed "s/@SOURCE@/$name-source.tar.gz/" packaging/NOTICE > "$2/NOTICE"
    crates=$(linked_crates "$1")
    while IFS='|' read -r crate number license authors folder; do
        printf '======== %s %s: %s\n%s\n\n' "$crate" "$number" "$license" "$authors"
        for text in "$folder"/{LICEN[CS]E,[Ll]icen[cs]e,COPYING,COPYRIGHT,NOTICE}*; do
            [ ! -f "$text" ] || printf '%s\n\n' "$(cat "$text")"
        done
        [[ $license != *[GM]PL* ]] || cp -rT "$folder" "$stage/copyleft/$crate-$number"
    done <<< "$crates" > "$licenses/crates.txt"
}

build_linux() {
    local triple=x86_64-unknown-linux-gnu tools=$target/packaging-tools newest
    # Zig links against the symbols of an older glibc than this machine has.
    if [ "$("$tools/bin/cargo-zigbuild" --version 2> /dev/null)" != "cargo-zigbuild $ZIGBUILD" ]; then
        python3 -m venv "$tools"
        "$tools/bin/pip" install --quiet "cargo-zigbuild==$ZIGBUILD"
    fi
    PATH=$tools/bin:$PATH cargo zigbuild --locked --release --target "$triple.$GLIBC"
    local program=$target/$triple/release/mersennary
    newest=$(objdump -T "$program" | grep -o 'GLIBC_[0-9.]*' | cat - <(echo "GLIBC_$GLIBC") | sort -V | tail -n 1)
    [ "$newest" = "GLIBC_$GLIBC" ] || fail "the program needs $newest"
    [[ $("$program" --version) == *"($commit)" ]] || fail "--version does not give $commit"

    local files=$stage/$name-x86_64-linux
    add_documents "$triple" "$files"
    cp "$program" "$files"
    # No mersennary.toml of the builder's may have a say.
    mkdir "$files/completions"
    (
        cd "$files" && export XDG_CONFIG_HOME=$stage
        ./mersennary manual > mersennary.1
        for shell in bash fish zsh; do
            ./mersennary completions "$shell" > "completions/mersennary.$shell"
        done
    )
    pack_tar "${files##*/}"
    pack_deb "$files"
}

# Moves the files of the Linux archive to Debian's places.
pack_deb() {
    local root=$stage/deb
    place() { mkdir -p "$(dirname "$root/$2")" && mv "$1" "$root/$2"; }
    gzip -9n "$1/mersennary.1"
    sed 's|/usr/local/bin/|/usr/bin/|' docs/mersennary.service > "$1/unit"
    place "$1/mersennary" usr/bin/mersennary
    place "$1/mersennary.1.gz" usr/share/man/man1/mersennary.1.gz
    place "$1/completions/mersennary.bash" usr/share/bash-completion/completions/mersennary
    place "$1/completions/mersennary.fish" usr/share/fish/vendor_completions.d/mersennary.fish
    place "$1/completions/mersennary.zsh" usr/share/zsh/vendor-completions/_mersennary
    place "$1/unit" usr/lib/systemd/system/mersennary.service
    install -m 644 -t "$root/usr/lib/systemd/system" docs/mersennary-autoprimenet.service
    rmdir "$1/completions"
    mv "$1/NOTICE" "$1/copyright"
    place "$1" usr/share/doc/mersennary

    install -D -t "$root/DEBIAN" packaging/deb/{postinst,prerm,postrm}
    sed "s/@VERSION@/$version/; s/@GLIBC@/$GLIBC/; s/@SIZE@/$(du -sk "$root/usr" | cut -f 1)/" \
        packaging/deb/control > "$root/DEBIAN/control"
    echo "Maintainer: $(git log -1 --format='%cn <%ce>')" >> "$root/DEBIAN/control"
    (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum > DEBIAN/md5sums)
    # Debian 10 and 11 cannot read zstd, which is Ubuntu's default.
    dpkg-deb --root-owner-group -Zxz --build "$root" "$dist/mersennary_${version}_amd64.deb" > /dev/null
}

build_windows() {
    local triple=x86_64-pc-windows-gnu files=$stage/$name-x86_64-windows
    packaging/cargo-windows.sh build --locked --release
    add_documents "$triple" "$files"
    cp /usr/share/doc/mingw-w64-common/copyright "$files/licenses/mingw-w64.txt"
    cp "$target/$triple/release/mersennary.exe" "$files"
    find "$files" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
    (cd "$stage" && find "${files##*/}" | sort | zip -qX -@ "$dist/${files##*/}.zip")
}

for system in "${systems[@]}"; do
    "build_$system"
done

git archive --prefix="$name-source/" HEAD | tar -x -C "$stage"
mv "$stage/copyleft" "$stage/$name-source/"
pack_tar "$name-source"

(cd "$dist" && sha256sum mersennary* > SHA256SUMS)
rm -rf "$target/dist"
mv "$dist" "$target/dist"
echo "In $target/dist:"
cat "$target/dist/SHA256SUMS"
