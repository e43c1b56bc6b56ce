# shellcheck shell=bash
# Installs the programs that compare.py runs, in MIXTIDE_PEERS or build-peers/. Source it after deploy/common.sh.

peers=${MIXTIDE_PEERS:-${project:?}/build-peers}

install_packages libarmadillo-dev
use_python "$project/bench/requirements-faiss.txt" "$project/bench/requirements-compare.txt"

export MIXTIDE_KALDI=${MIXTIDE_KALDI:-$peers/kaldi/bin}
if [[ ! -x $MIXTIDE_KALDI/gmm-gselect ]]; then
  [[ $MIXTIDE_KALDI == "$peers/kaldi/bin" ]] || fail "MIXTIDE_KALDI is $MIXTIDE_KALDI, which has no gmm-gselect."
  command -v micromamba >/dev/null ||
    fail "found no micromamba to install Kaldi with. Get it, or set MIXTIDE_KALDI to the folder of Kaldi's programs."
  heading "Installing Kaldi in $peers"
  micromamba create --yes --quiet --prefix "$peers/kaldi" --channel conda-forge 'kaldi=5.5.1172=cpu*' >&2
fi

# Bob needs older libraries than the other peers. Its own pins would bring in the whole of Bob.
export MIXTIDE_BOB_PYTHON=$peers/bob/bin/python
if ! "$MIXTIDE_BOB_PYTHON" -m pip show --quiet bob.learn.em 2>/dev/null; then
  heading "Installing Bob in $peers"
  python3 -m venv "$peers/bob"
  "$MIXTIDE_BOB_PYTHON" -m pip install --quiet --no-compile --requirement "$project/bench/requirements-bob.txt"
  "$MIXTIDE_BOB_PYTHON" -m pip install --quiet --no-deps bob.learn.em==3.3.1
fi
