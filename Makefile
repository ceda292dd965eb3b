# Each target does its own set-up, in a virtual environment. `make -j2` uses two cores.
#
#   make demo      install, then show the main features, each checked and timed beside numpy
#   make install   build the C library, and install it under PREFIX; this needs no Python
#   make test      the everyday suite: every Python test that is not marked slow
#   make test-all  those, the slow ones, the C core under sanitizers and emulators, and the installs
#   make test-windows  build the wheel for Windows, and test it under Wine
#   make bench     the scoreboard, which records its rows and rewrites the docs' tables
#   make lint      ruff, mypy, clang-format and clang-tidy
#   make fuzz      the differential fuzzer, for FUZZ_SECONDS

PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 600
PYTEST_FLAGS ?=
DEPENDENCY_GROUPS ?= dev
# The compiler for the package in the virtual environment, if not the one that pip would take.
PACKAGE_CC ?=

# The tests start hundreds of interpreters, each of which would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# OpenBLAS's idle threads would spin for 0.1 s after each reference product, on the other worker's core.
SERIAL_PYTEST := OPENBLAS_THREAD_TIMEOUT=17 $(BIN)/pytest
PYTEST := $(SERIAL_PYTEST) --numprocesses=auto --dist=worksteal
DEBIAN_PACKAGES := ccache clang libblas-test libclblast1 liblapack-test libsimde-dev lld llvm musl-tools \
	oclgrind pkgconf pocl-opencl-icd qemu-user r-base-core
ifeq ($(shell uname -m),x86_64)
DEBIAN_PACKAGES += gcc-aarch64-linux-gnu libc6-dev-arm64-cross
endif

.PHONY: demo test test-all test-slow test-install bench lint lint-python lint-c fuzz system ccache clean

demo: $(VENV)/.package
	@printf '\nProducts of many shapes and types\n'
	$(BIN)/cachegemm bench
	@printf '\nAn unchanged numpy program, whose float16 products are slow under plain python\n'
	$(BIN)/cachegemm run --report bench/workloads.py float16_layers
	@printf '\nA tensor contraction by einsum\n'
	$(BIN)/python examples/coupled_cluster.py
	@printf '\nNearest neighbours\n'
	$(BIN)/python examples/k_means.py
	@printf '\nLayers on packed weights, with their bias and activation\n'
	$(BIN)/python examples/mlp.py
	@printf '\nThe same bits in any batch\n'
	$(BIN)/python examples/batch_invariance.py

test: $(VENV)/.package $(VENV)/.tools | system
	$(PYTEST) -m "not slow" $(PYTEST_FLAGS)

# The installs take longest and use one core, so they start early.
test-all: test test-install test-slow test-c

test-slow: $(VENV)/.package $(VENV)/.tools | system
	$(PYTEST) -m slow $(PYTEST_FLAGS)

test-install: $(VENV)/.package $(VENV)/.tools | system
	$(SERIAL_PYTEST) --install tests/install

bench: $(VENV)/.package $(VENV)/.tools | $(VENV)/blis
	$(PIP) install --group bench
	$(BIN)/python -m bench.scoreboard --write

fuzz: $(VENV)/.package $(VENV)/.tools | system
	$(BIN)/python tests/fuzz.py --seconds $(FUZZ_SECONDS)

clean:
	rm -rf build dist $(VENV)/.package src/*.egg-info src/cachegemm/*.so src/cachegemm/lib \
		src/cachegemm/include

include flags.mk
sources_for = $(filter-out $(foreach other,$(filter-out $1,x86_64 arm64),$($(other).files)), \
	$(sort $(shell find csrc -name '*.c')))
flags_of = $(strip $(foreach group,$(FLAG_GROUPS),$(if $(filter $($(group).files),$1),$($(group).flags))))

include csrc/library/library.mk
include tests/c/core.mk
include tests/windows/windows.mk

# Linting

ALL_C := $(shell find csrc tests bench -name '*.[ch]' -o -name '*.inc')
TIDY_SOURCES := $(filter-out bench/xsmm_loop.c,$(filter %.c,$(ALL_C))) # only that one needs libxsmm
TIDY_TARGET = $(if $(findstring neon,$*),--target=aarch64-linux-gnu $(call flags_of,$*)) \
	$(if $(findstring avx,$*),--target=x86_64-linux-gnu -march=sapphirerapids)
TIDY_FLAGS = $(C_LANGUAGE) -Icsrc/include -Wall -Wextra $(shell $(BIN)/python -c "import numpy, sysconfig; \
	print('-isystem', sysconfig.get_path('include'), '-isystem', numpy.get_include())")

lint: lint-python lint-c

lint-python: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lint-c: $(TIDY_SOURCES:%=tidy/%) $(VENV)/.tools
	@$(BIN)/clang-format --dry-run --Werror $(ALL_C)

tidy/%: $(VENV)/.tools | system
	@$(BIN)/clang-tidy --quiet $* -- $(TIDY_FLAGS) $(TIDY_TARGET)

# Set-up

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade "pip>=25.1"

$(VENV)/.package: pyproject.toml setup.py build.py flags.mk $(filter csrc/%,$(ALL_C)) | $(BIN)/python
	$(if $(PACKAGE_CC),CC='$(PACKAGE_CC)' )$(PIP) install --editable .
	@touch $@

# One pip at a time may write to the environment.
$(VENV)/.tools: pyproject.toml | $(VENV)/.package
	$(PIP) install $(DEPENDENCY_GROUPS:%=--group %)
	@touch $@

# conda-forge has a later BLIS than Debian. Without micromamba, the scoreboard uses the system's.
$(VENV)/blis: | $(BIN)/python
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge 'blis>=2=pthreads*'; \
	fi

debian_install = @if command -v apt-get >/dev/null && ! dpkg -s $1 >/dev/null 2>&1; then \
		as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$as_root apt-get update -qq && $$as_root env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qq --no-install-recommends $1; \
	fi

ccache:
	$(call debian_install,ccache)

system:
	$(call debian_install,$(DEBIAN_PACKAGES))
