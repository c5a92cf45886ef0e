# Sourced by interop/run and bench/run. Installs peers under target/tools and puts them on PATH.
# It needs Debian's apt, Python 3.11 and either Node 24 or micromamba, but not root, and it starts
# no service.

TOOLS="$PWD/target/tools"
mkdir -p "$TOOLS"
export TOOLS PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$PWD/interop"
export PATH="$TOOLS/venv/bin:$TOOLS/node/bin:$PWD/interop/peers/node_modules/.bin:$TOOLS/debian/usr/bin:$TOOLS/debian/usr/sbin:$PATH"

# Runs a command unless it has succeeded before with the same arguments and lists of packages.
once() {
    local stamp
    stamp="$TOOLS/done-$({ echo "$@"; cat interop/requirements.txt interop/peers/package.json; } | cksum | tr ' ' -)"
    [ -e "$stamp" ] || { "$@"; touch "$stamp"; }
}

unpack_debian() {
    local state="$TOOLS/apt"
    local apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)")
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --reinstall --no-install-recommends --yes "$@"
    for package in "$state"/archives/*.deb; do dpkg -x "$package" "$TOOLS/debian"; done
}

install_python() {
    python3 -m venv "$TOOLS/venv"
    pip install --quiet --disable-pip-version-check --requirement interop/requirements.txt
}

install_node() {
    if ! node -e 'process.exit(parseInt(process.versions.node) >= 24 ? 0 : 1)' 2>/dev/null; then
        micromamba create --quiet --yes --prefix "$TOOLS/node" --channel conda-forge nodejs=24
        hash -r
    fi
    npm install --prefix interop/peers --no-package-lock --no-audit --no-fund --loglevel error
}

once unpack_debian nginx haproxy redis-server redis-tools virtuoso-opensource-7-bin debian-reference-en
once install_python
if [ -d interop/peers/node_modules ]; then once install_node; else install_node; fi

# With one set of features for the whole workspace, the binary, the wheel and the addon share their
# compiled dependencies. Cargo has that setting only as an unstable one.
with_shared_features() {
    RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_FEATURE_UNIFICATION=true CARGO_RESOLVER_FEATURE_UNIFICATION=workspace "$@"
}

with_shared_features cargo build --release --locked --bins --workspace

# The bindings are built and installed as a user would get them.
rm -rf "$TOOLS/packages"
with_shared_features maturin build --quiet --release --manifest-path bindings/python/Cargo.toml --out "$TOOLS/packages"
pip install --quiet --force-reinstall --no-deps "$TOOLS"/packages/*.whl
(cd bindings/node && with_shared_features npm pack --silent --pack-destination "$TOOLS/packages")
npm install --prefix interop/peers --no-save --no-package-lock --no-audit --no-fund --loglevel error "$TOOLS"/packages/*.tgz
