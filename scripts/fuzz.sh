# Run libFuzzer on artifact, op, model and gguf, or on those named, for FUZZ_SECONDS (300) each
#
# A finding is saved in build-fuzz/findings. Once it is fixed, move it to tests/fuzz/corpus/NAME,
# which the ordinary tests replay.
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" clang-22 libclang-rt-22-dev

names=("$@")
if [[ $# -eq 0 ]]; then
  names=(artifact op model gguf)
fi

flags="-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
cmake -S . -B build-fuzz -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
  -DCMAKE_CXX_FLAGS="$flags -fsanitize-ignorelist=$PWD/tests/fuzz/ignorelist.txt" \
  -DNORMJIT_MLIR=OFF -DNORMJIT_FUZZ=ON >/dev/null

for name in "${names[@]}"; do
  cmake --build build-fuzz --parallel "$(nproc)" --target "${name}_fuzzer"
  mkdir -p "build-fuzz/corpus/$name" build-fuzz/findings

  cp tests/fuzz/json.dict build-fuzz/words.dict
  if [[ $name == model ]]; then
    # The table of families has their names, and the keys that they read.
    grep -oE '[a-z][a-z0-9_]+' runtime/model/families.json | sort -u | sed 's/.*/"\\"&\\""/' \
      >>build-fuzz/words.dict
  fi

  "build-fuzz/bin/${name}_fuzzer" -max_total_time="${FUZZ_SECONDS:-300}" -timeout=10 \
    -dict=build-fuzz/words.dict -print_final_stats=1 -artifact_prefix="build-fuzz/findings/$name-" \
    "build-fuzz/corpus/$name" "tests/fuzz/corpus/$name"
done
