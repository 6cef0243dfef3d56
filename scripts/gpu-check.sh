# On a GPU machine: time and check the CUDA target (needs gpu-stage first; see --help)
set -euo pipefail

# The GPU machine has no network, so this installs nothing.
python=python3
venv=${NORMJIT_VENV:-.venv}
if [[ -x $venv/bin/python ]]; then
  python=$venv/bin/python
fi
PYTHONPATH=$PWD/tools${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-$python}" -m gpu_check "$@"
