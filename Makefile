# Every target does its own set-up. To build with GCC: make CXX=g++ CC=gcc BUILD=build/gcc

PYTHON ?= python3
BUILD ?= build
CC = clang-19
CXX = clang++-19
LDFLAGS ?= $(if $(findstring clang,$(CXX)),-fuse-ld=lld)
export CC CXX LDFLAGS

BIN := .venv/bin
VENV := .venv/.installed
BUILD_PACKAGES := ccache clang-19 cmake g++ libgmock-dev libgtest-dev libzstd-dev lld-19 llvm-19-dev ninja-build \
                  nlohmann-json3-dev python3-dev python3-venv zlib1g-dev
LINT_PACKAGES := clang-format-19 clang-tidy-19

# What the lint and format targets look at, as in: make lint-cpp FOLDERS=src/sym
FOLDERS ?= bench examples include python scripts src tests
CPP_FILES = $(shell find $(FOLDERS) -name build -prune -o \( -name '*.cpp' -o -name '*.h' \) -print | sort)

# Acceptance cases that are kept outside the repository, in a folder that may be absent or read-only.
CASES ?= ../shared/cases
RUN_CASES = PYTHONDONTWRITEBYTECODE=1 $(BIN)/pytest -p no:cacheprovider $(CASES)

.NOTPARALLEL:
.PHONY: build test test-cpp test-python test-cases demo bench lint lint-format lint-python lint-cpp format clean \
        operators fuzz build-packages lint-packages

build: $(VENV)
	@echo "Building fusee and installing it into .venv. The first build takes some minutes."
	$(BIN)/pip install --verbose --no-build-isolation --no-deps --editable . \
	    -C build-dir=$(BUILD) -C cmake.define.FUSEE_BUILD_TESTS=ON

test: test-cpp test-python test-cases

test-cpp: build
	cmake --build $(BUILD) --target fusee_tests --parallel $(shell nproc)
	$(BUILD)/fusee_tests --gtest_brief=1

test-python: build
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses=auto --maxprocesses=4 $(ARGS)

test-cases: build
ifeq ($(wildcard $(CASES)),)
	@echo "There is no $(CASES), so its cases are not run."
else
	$(RUN_CASES) --compiler fusee
	$(RUN_CASES) --compiler backend
endif

demo: build
	$(BIN)/python -m examples.embed_sentences

bench: build $(VENV)-bench
	$(BIN)/python -m bench --held-out $(ARGS)

operators: build
	$(BIN)/python -m scripts.operator_table docs/operators.md

fuzz: build
	$(BIN)/python tests/python/random_programs.py $(or $(ARGS),10000 100000)
	PYTHONPATH=. $(BIN)/python tests/python/random_gradients.py $(or $(ARGS),10000 10000)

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

build-packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES)

lint-packages:
	@scripts/install_packages.sh $(LINT_PACKAGES)

$(VENV): pyproject.toml | build-packages
	@echo "Installing PyTorch and the development tools of pyproject.toml into .venv (about 6 GB)."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --group dev
	touch $@

$(VENV)-bench: $(VENV)
	$(BIN)/pip install --group bench
	touch $@
