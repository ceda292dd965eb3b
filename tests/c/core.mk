# Builds the C core with its test driver in three ways, and runs each. Included by the Makefile.
#
#   address  AddressSanitizer and UndefinedBehaviorSanitizer; on x86-64, AVX-512 through SIMDe
#   thread   ThreadSanitizer
#   neon     on x86-64, cross-compiled for Arm and run under qemu

ROUNDS ?= 1
C_BUILD := build/c
C_HEADERS := $(wildcard csrc/*.h csrc/*.inc csrc/kernels/*.h csrc/kernels/*.inc tests/c/*.h)
C_SOURCES := $(wildcard csrc/*.c csrc/kernels/*.c tests/c/*.c)
X86_SOURCES := $(filter-out csrc/kernels/neon%,$(C_SOURCES))
ARM_SOURCES := $(filter-out csrc/kernels/avx%,$(C_SOURCES))
C_LANGUAGE := -std=c11 -D_GNU_SOURCE -ffp-contract=off -Icsrc -Itests/c
# Kernels that are neither unrolled nor inlined build in seconds under a sanitizer, not in minutes.
C_FLAGS := $(C_LANGUAGE) -pthread -Wall -Wextra -Werror -Wno-psabi -g1 -Og -DCG_UNROLL= -Dalways_inline=unused
AVX2_FLAGS := -mavx2 -mfma -mf16c

ifeq ($(shell uname -m),x86_64)
C_VARIANTS := address thread neon
NATIVE_SOURCES := $(X86_SOURCES)
address_ISAS := portable avx2 avx512
thread_ISAS := avx2
else
C_VARIANTS := address thread
NATIVE_SOURCES := $(ARM_SOURCES)
address_ISAS := portable neon
thread_ISAS := neon
endif

address_CC := $(CC) -DCG_SIMDE -fsanitize=address,undefined -fno-sanitize-recover=all
address_SOURCES := $(NATIVE_SOURCES)
thread_CC := $(CC) -DCG_SIMDE -fsanitize=thread
thread_SOURCES := $(NATIVE_SOURCES)
neon_CC := aarch64-linux-gnu-gcc -static
neon_SOURCES := $(ARM_SOURCES)
neon_ISAS := neon
neon_RUNNER := qemu-aarch64
# The sanitizers of gcc 12 cannot start where the kernel randomises addresses widely.
address_RUNNER := $(if $(shell command -v setarch),setarch -R)
thread_RUNNER := $(address_RUNNER)

define c_variant
$(C_BUILD)/$1/%.o: %.c $(C_HEADERS) | system
	@mkdir -p $$(@D)
	@$($1_CC) $(C_FLAGS) $$(if $$(findstring /avx,$$<),$(AVX2_FLAGS)) $$(OWN_FLAGS) -c $$< -o $$@

$(C_BUILD)/$1/tests/c/reference.o: OWN_FLAGS := -O2 -fno-sanitize=all

$(C_BUILD)/$1/driver: $($1_SOURCES:%.c=$(C_BUILD)/$1/%.o)
	@$($1_CC) -pthread $$^ -lm -o $$@

.PHONY: test-c-$1
test-c-$1: $(C_BUILD)/$1/driver
	$($1_RUNNER) $$< $(ROUNDS) $($1_ISAS)
endef

$(foreach variant,$(C_VARIANTS),$(eval $(call c_variant,$(variant))))

.PHONY: test-c
test-c: $(C_VARIANTS:%=test-c-%)
