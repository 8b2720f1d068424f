# Every target does its own set-up. To build with GCC: make CXX=g++ CC=gcc BUILD=build/gcc

PYTHON ?= python3
# With TORCH=2.16.0, a target works with that version, in an environment and a build folder of its own.
ENV := .venv$(if $(TORCH),-$(TORCH))
BUILD ?= build$(if $(TORCH),/torch-$(TORCH))
# ON compiles each folder as one unit, which suits a build that is made once.
UNITY ?= OFF
CC = clang-19
CXX = clang++-19
LDFLAGS ?= $(if $(findstring clang,$(CXX)),-fuse-ld=lld)
export CC CXX LDFLAGS
# Without bytecode, each of the tests' many processes would spend seconds compiling torch's Python.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(ENV)/bin
VENV := $(ENV)/.installed
BUILD_PACKAGES := ccache clang-19 cmake g++ libgmock-dev libgtest-dev libzstd-dev lld-19 llvm-19-dev ninja-build \
                  nlohmann-json3-dev python3-dev zlib1g-dev
LINT_PACKAGES := clang-format-19 clang-tidy-22 libclang-rt-22-dev
SANITIZER_PACKAGES := libclang-rt-19-dev llvm-19

# What the lint and format targets look at, as in: make lint-cpp FOLDERS=src/sym
FOLDERS ?= bench examples include python scripts src tests
CPP_FILES = $(shell find $(FOLDERS) -name build -prune -o \( -name '*.cpp' -o -name '*.h' \) -print | sort)

# Acceptance cases that are kept outside the repository, in a folder that may be absent or read-only.
CASES ?= ../shared/cases
CASE_TARGETS := test-cases-fusee test-cases-backend

SANITIZE_TARGETS := sanitize-address sanitize-thread
FUZZ_SECONDS ?= 600
CORPUS := $(BUILD)/address/corpus

.PHONY: build test test-cpp test-python test-cases $(CASE_TARGETS) wheel check-install demo bench scaling operators \
        fuzz fuzz-formats sanitize $(SANITIZE_TARGETS) lint lint-format lint-python lint-cpp format clean \
        build-packages lint-packages sanitizer-packages

# Tests run side by side, so their idle threads must not spin. They also stay out of the user's cache of kernels.
test-cpp test-python $(CASE_TARGETS): export OMP_WAIT_POLICY = PASSIVE
$(CASE_TARGETS) operators fuzz fuzz-formats: export FUSEE_CACHE_MB = 0

build: $(VENV) build-packages
	@echo "Building fusee and installing it into $(ENV). The first build takes some minutes."
	$(BIN)/pip install --verbose --no-build-isolation --no-deps --editable . \
	    -C build-dir=$(BUILD) -C cmake.define.FUSEE_BUILD_TESTS=ON -C cmake.define.FUSEE_UNITY=$(UNITY)

test: test-cpp test-python test-cases

test-cpp: build
	cmake --build $(BUILD) --target fusee_tests --parallel $(shell nproc)
	$(BUILD)/fusee_tests --gtest_brief=1

test-python: build
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

ifeq ($(wildcard $(CASES)),)
test-cases:
	@echo "There is no $(CASES), so its cases are not run."
else
test-cases: $(CASE_TARGETS)
endif

$(CASE_TARGETS): test-cases-%: build
	PYTHONDONTWRITEBYTECODE=1 $(BIN)/pytest -p no:cacheprovider $(CASES) --compiler $*

wheel: $(VENV)-wheel build-packages
	rm -rf dist $(BUILD)/wheel
	$(BIN)/pip wheel --verbose --no-build-isolation --no-deps --wheel-dir $(BUILD)/wheel . -C build-dir=$(BUILD)
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --exclude 'libtorch*' --exclude libc10.so --only-plat \
	    --wheel-dir dist $(BUILD)/wheel/*.whl

check-install: wheel
	$(BIN)/python scripts/check_install.py dist/*.whl $(ARGS)

demo: build
	$(BIN)/python -m examples.embed_sentences

bench: build $(VENV)-bench
	$(BIN)/python -m bench --held-out $(ARGS)

scaling: build
	$(BIN)/python -m scripts.scaling $(ARGS)
	$(BIN)/pytest tests/python/slow_*.py

operators: build
	$(BIN)/python -m scripts.operator_table docs/operators.md

fuzz: build
	$(BIN)/python tests/python/random_programs.py $(or $(ARGS),10000 100000)
	PYTHONPATH=. $(BIN)/python tests/python/random_gradients.py $(or $(ARGS),10000 10000)

fuzz-formats: build $(BUILD)/address/build.ninja
	cmake --build $(BUILD)/address --target fuzzers --parallel $(shell nproc)
	$(BIN)/python tests/fuzz/make_seeds.py $(CORPUS)
	set -e; for format in graph file; do \
	  $(BUILD)/address/$${format}_fuzzer -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=$(CORPUS)/ \
	      -dict=$(CORPUS)/$$format.dict $(CORPUS)/$$format; \
	done

sanitize: $(SANITIZE_TARGETS)

$(SANITIZE_TARGETS): sanitize-%: $(BUILD)/%/build.ninja
	cmake --build $(BUILD)/$* --target fusee_tests --parallel $(shell nproc)
	$(BUILD)/$*/fusee_tests --gtest_brief=1 $(ARGS)

$(BUILD)/%/build.ninja: | $(VENV) sanitizer-packages
	cmake -B $(@D) -G Ninja -DFUSEE_SANITIZER=$* -DFUSEE_BUILD_TESTS=ON -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"

lint: lint-format lint-python lint-cpp

lint-format: $(VENV) lint-packages
	@$(if $(CPP_FILES),clang-format-19 --dry-run --Werror $(CPP_FILES))
	$(BIN)/ruff format --check $(FOLDERS)

lint-python: $(VENV)
	$(BIN)/ruff check $(FOLDERS)
	$(BIN)/mypy

lint-cpp: $(VENV) lint-packages
	@$(BIN)/python scripts/tidy.py $(CPP_FILES)

format: $(VENV) lint-packages
	@$(if $(CPP_FILES),clang-format-19 -i $(CPP_FILES))
	$(BIN)/ruff check --fix-only $(FOLDERS)
	$(BIN)/ruff format $(FOLDERS)

clean:
	rm -rf $(BUILD)

# Waits for the environment, so that apt and pip can then download side by side.
build-packages: | $(BIN)/pip
	@scripts/install_packages.sh $(BUILD_PACKAGES)

lint-packages: build-packages
	@scripts/install_packages.sh $(LINT_PACKAGES)

sanitizer-packages: build-packages
	@scripts/install_packages.sh $(SANITIZER_PACKAGES)

$(BIN)/pip:
	@scripts/install_packages.sh python3-venv
	$(PYTHON) -m venv $(ENV)

$(VENV): pyproject.toml | $(BIN)/pip
	@echo "Installing PyTorch and the development tools of pyproject.toml into $(ENV) (about 6 GB)."
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --no-compile $(if $(TORCH),--group tools torch==$(TORCH),--group dev)
	touch $@

$(VENV)-%: $(VENV)
	$(BIN)/pip install --group $*
	touch $@
