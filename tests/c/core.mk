# Builds the C core with its test driver in three ways, and runs each. Included by the Makefile.
#
#   address  AddressSanitizer and UndefinedBehaviorSanitizer; on x86-64, AVX-512 through SIMDe
#   thread   ThreadSanitizer
#   neon     on x86-64, cross-compiled for Arm and run under qemu

ROUNDS ?= 1
C_BUILD := build/c
C_FILES := $(filter-out csrc/python/% csrc/lab/% csrc/library/% csrc/blas/%,$(shell find csrc tests/c -type f))
C_SOURCES := $(filter %.c,$(C_FILES))
X86_SOURCES := $(filter-out csrc/kernels/arm/%,$(C_SOURCES))
ARM_SOURCES := $(filter-out csrc/kernels/x86/% csrc/search/x86/%,$(C_SOURCES))
C_LANGUAGE := -std=c11 -D_GNU_SOURCE -ffp-contract=off -Icsrc -Itests/c
# Kernels that are neither unrolled nor inlined build in seconds under a sanitizer, not in minutes.
C_FLAGS := $(C_LANGUAGE) -pthread -Wall -Wextra -Werror -Wno-psabi -g1 -Og -DCG_TEST_KERNELS -DCG_UNROLL= -Dalways_inline=unused
AVX2_FLAGS := -mavx2 -mfma -mf16c
# The flags that a file asks for in its "Flags:" comment.
flags_of = $(shell sed -n 's|^/\* Flags: \(.*\) \*/|\1|p' $1)
isa_flags = $(if $(findstring /x86/,$1),$(AVX2_FLAGS),$(if $(findstring /arm/,$1),$(call flags_of,$1)))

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
