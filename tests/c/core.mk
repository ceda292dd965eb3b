# Builds the C core with its test driver in three ways, and runs each. Included by the Makefile.
#
#   address  AddressSanitizer and UndefinedBehaviorSanitizer; on x86-64, AVX-512 through SIMDe
#   thread   ThreadSanitizer
#   neon     on x86-64, cross-compiled for Arm and run under qemu

ROUNDS ?= 1
C_BUILD := build/c
driver_sources = $(filter-out $(extension.files) $(library.files),$(call sources_for,$1)) $(wildcard tests/c/*.c)
X86_SOURCES := $(call driver_sources,x86_64)
ARM_SOURCES := $(call driver_sources,arm64)
C_LANGUAGE := $(LANGUAGE_FLAGS) -ffp-contract=off -Icsrc -Itests/c
# Kernels that are neither unrolled nor inlined build in seconds under a sanitizer, not in minutes.
C_FLAGS := $(C_LANGUAGE) -pthread -Wall -Wextra -Werror -Wno-psabi -g1 -Og -DCG_TEST_KERNELS -DCG_UNROLL= -Dalways_inline=unused
# SIMDe writes the later instruction sets of x86-64 in AVX2.
isa_flags = $(if $(filter $(x86_64.files),$1),$(avx2.flags),$(filter -march=%,$(call flags_of,$1)))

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
$(C_BUILD)/$1/%.o: %.c | system
	@mkdir -p $$(@D)
	@$($1_CC) $(C_FLAGS) $$(call isa_flags,$$<) $$(OWN_FLAGS) -MMD -MP -c $$< -o $$@

$(C_BUILD)/$1/tests/c/reference.o: OWN_FLAGS := -O2 -fno-sanitize=all

$(C_BUILD)/$1/driver: $($1_SOURCES:%.c=$(C_BUILD)/$1/%.o)
	@$($1_CC) -pthread $$^ -lm -o $$@

-include $($1_SOURCES:%.c=$(C_BUILD)/$1/%.d)

.PHONY: test-c-$1
test-c-$1: $(C_BUILD)/$1/driver
	$($1_RUNNER) $$< $(ROUNDS) $($1_ISAS)
endef

$(foreach variant,$(C_VARIANTS),$(eval $(call c_variant,$(variant))))

.PHONY: test-c
test-c: $(C_VARIANTS:%=test-c-%)
