# Derive the table of model families from transformers and diffusers, or check it with --check
#
# What is measured is kept in build/families, so a run can be interrupted. With names, only those
# families are measured again, or checked.
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}"
need_python
build normjit_python

export PYTHONPATH=$BUILD_DIR/python HF_HUB_OFFLINE=1 PYTHONHASHSEED=0
if [[ ${1:-} == --check ]]; then
  exec "$NORMJIT_VENV/bin/python" tests/python/family_check.py "${@:2}"
fi
"$NORMJIT_VENV/bin/python" scripts/families/make.py "$@"
build normjit_python
