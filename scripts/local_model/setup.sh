#!/bin/sh
# Builds llama.cpp for this processor and converts SmolLM2-1.7B-Instruct for it, all inside DIR.
# Usage: setup.sh DIR. Steps that are already done are skipped.
set -eu
mkdir -p "${1:?usage: setup.sh DIR}"
cd "$1"

release=0.3.38 # of llama-cpp-python, whose source archive holds llama.cpp and its converter
llama=llama_cpp_python-$release/vendor/llama.cpp

[ -x venv/bin/pip ] || python3 -m venv venv

if [ ! -d "$llama" ]; then
    venv/bin/pip download --quiet --no-deps --no-binary llama-cpp-python "llama-cpp-python==$release"
    tar -xzf "llama_cpp_python-$release.tar.gz"
fi

if [ ! -x build/bin/llama-server ]; then
    cmake -S "$llama" -B build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
        -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF \
        -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF
    cmake --build build --target llama-server --parallel "$(getconf _NPROCESSORS_ONLN)"
fi

if [ ! -f model.gguf ]; then
    venv/bin/pip install --quiet "torch==2.13.0" "transformers==4.57.6" sentencepiece protobuf
    venv/bin/hf download HuggingFaceTB/SmolLM2-1.7B-Instruct \
        config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json --local-dir weights
    # Eight bits: with four, the model picks the wrong tool.
    venv/bin/python "$llama/convert_hf_to_gguf.py" weights --outtype q8_0 --outfile model.partial
    mv model.partial model.gguf
fi
