# Windows, under Wine on x86-64 Linux. tests/windows/wine runs any command there.
#
#   make windows       set up Wine with a Windows Python, build the wheel, and install it
#   make test-windows  run WINDOWS_TESTS there, and WINDOWS_ISA_TESTS on the other instruction sets
#   make test-windows-quick  a part of that, which CI runs

WINDOWS_TESTS ?= tests/windows tests/conformance tests/cpu tests/cli \
	tests/acceleration/test_run.py tests/acceleration/test_scripts.py
WINDOWS_ISA_TESTS ?= tests/conformance
WINDOWS_PYTHON := 3.11

WINE := tests/windows/wine
WINE_PREFIX := build/wine
WINE_BASE := $(WINE_PREFIX)/drive_c/Python
WINE_VENV := tëst 环境
WINE_PACKAGES := "$(WINE_PREFIX)/drive_c/$(WINE_VENV)/Lib/site-packages"
WINE_PIP := $(WINE) python -m pip --quiet --disable-pip-version-check
# Wine has no OpenCL platform, which under CI would fail a test instead of skipping it.
WINE_PYTEST := env -u CI $(WINE) python -m pytest --numprocesses=auto --dist=worksteal --backend cpu \
	--override-ini cache_dir=build/pytest-windows $(PYTEST_FLAGS)
CROSSING := tests/windows/crossing.py

.PHONY: windows test-windows test-windows-quick test-windows-as-one-job wine

# apt runs one command at a time.
wine: | system
	$(call debian_install,wine wine64)

$(WINE_PREFIX)/.python: pyproject.toml | wine $(VENV)/.tools
	rm -rf $(WINE_PREFIX) && mkdir -p $(WINE_PREFIX)
	$(WINE) winecfg -v win10
	$(BIN)/python tests/windows/fetch_python.py $(WINDOWS_PYTHON) $(WINE_BASE)
	$(WINE) 'C:\Python\python.exe' -m venv 'C:\$(WINE_VENV)'
	$(WINE) python -m pip --quiet install --upgrade "pip>=25.1"
	$(WINE_PIP) install --no-compile --group test
	@touch $@

windows: $(WINE_PREFIX)/.python $(VENV)/.package $(VENV)/.tools
	$(BIN)/python tests/cross.py windows $(WINE_BASE) $(WINE_PACKAGES) build/wheels
	$(WINE_PIP) install --no-compile "$$(echo build/wheels/cachegemm-*-win_amd64.whl)$(WINDOWS_EXTRAS)"
	$(WINE_PIP) install --force-reinstall --no-deps build/wheels/cachegemm-*-win_amd64.whl

test-windows: WINDOWS_EXTRAS := [plot]
test-windows-quick: WINE_PYTEST += -m "not slow"
test-windows-quick: WINDOWS_TESTS := tests/windows tests/conformance tests/cpu/test_kernels.py \
	tests/cpu/test_shortcut.py tests/cli/test_multiply.py tests/cli/test_process.py
# The two large tests take a minute with the portable kernels' multiply-add in software.
test-windows-quick: WINDOWS_ISA_TESTS := tests/conformance/test_reproducible.py \
	-k "not test_other_rows and not test_a_gram_product"

# Among other targets, each step of the set-up would wait behind all of those, and Wine would end up
# running alone, on little more than one core.
test-windows-as-one-job: $(VENV)/.package $(VENV)/.tools | wine
	$(MAKE) test-windows-quick

# tests/cpu walks the instruction sets by itself. The conformance tests take the one in force.
test-windows test-windows-quick: windows
	$(BIN)/python tests/spills.py build/wheels/cachegemm-*-win_amd64.whl
	$(BIN)/python $(CROSSING) write build/from-linux.pickle
	$(WINE) python $(CROSSING) check build/from-linux.pickle
	$(WINE) python $(CROSSING) write build/from-windows.pickle
	$(BIN)/python $(CROSSING) check build/from-windows.pickle
	$(WINE_PYTEST) $(WINDOWS_TESTS)
	for isa in $$(PYTHONPATH=tests $(BIN)/python -c "from support.paths import *; \
			print(*set(instruction_sets()) - {cpu.isa()})"); do \
		CACHEGEMM_ISA=$$isa $(WINE_PYTEST) $(WINDOWS_ISA_TESTS) || exit; \
	done
