# Builds libcachegemm without Python, and installs it. Included by the Makefile.
# build.py links the wheel's copy, with the same flags.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
LIBRARY_BUILD ?= build/library

VERSION := $(shell sed -n 's/.*define CACHEGEMM_VERSION "\(.*\)"/\1/p' csrc/include/cachegemm.h)
# Rises only if programs that were linked with an earlier release would break.
ABI := 0

TARGET := $(shell $(CC) -dumpmachine 2>/dev/null)
FOREIGN := $(if $(filter x86_64-%,$(TARGET)),,csrc/kernels/x86/% csrc/search/x86/%) \
	$(if $(filter aarch64-% arm64-%,$(TARGET)),,csrc/kernels/arm/%)
LIBRARY_SOURCES := $(filter-out csrc/python/% csrc/lab/% $(FOREIGN),$(shell find csrc -name '*.c'))
LIBRARY_OBJECTS := $(patsubst %.c,$(LIBRARY_BUILD)/%.o,$(sort $(LIBRARY_SOURCES)))

comma := ,
accepted = $(shell echo 'int x;' | $(CC) -Werror $1 -xc -c - -o /dev/null 2>/dev/null && echo $1)
ALIGNED_BRANCHES := $(or $(call accepted,-Wa$(comma)-mbranches-within-32B-boundaries), \
	$(call accepted,-mbranches-within-32B-boundaries))
LIBRARY_FLAGS := -std=c11 -D_GNU_SOURCE -O2 -g0 -ffp-contract=off -fno-math-errno -pthread \
	-DNDEBUG -fwrapv -falign-functions=64 -fPIC -fvisibility=hidden -Icsrc $(ALIGNED_BRANCHES)

ifneq ($(findstring darwin,$(TARGET)),)
LINK_NAME := libcachegemm.dylib
SONAME := libcachegemm.$(ABI).dylib
LIBRARY_LINK := -dynamiclib -install_name $(LIBDIR)/$(SONAME) \
	-Wl,-U,_xerbla_,-U,_cblas_xerbla,-U,_RowMajorStrg
else
LINK_NAME := libcachegemm.so
SONAME := $(LINK_NAME).$(ABI)
# nodelete: dlclose must not unmap the code in which idle workers wait.
LIBRARY_LINK := -shared -Wl,-soname,$(SONAME),-z,nodelete,-Bsymbolic-functions
endif

.PHONY: library install uninstall

library: $(LIBRARY_BUILD)/$(SONAME)

# A kernel's file names its own flags, in a comment.
$(LIBRARY_BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LIBRARY_FLAGS) $(shell sed -n 's|^/\* Flags: \(.*\) \*/$$|\1|p' $<) $(CPPFLAGS) $(CFLAGS) \
		-MMD -MP -c $< -o $@

$(LIBRARY_BUILD)/$(SONAME): $(LIBRARY_OBJECTS)
	$(CC) $(LIBRARY_LINK) -pthread $(CFLAGS) $(LDFLAGS) $^ -lm -ldl -o $@

-include $(LIBRARY_OBJECTS:.o=.d)

install: library
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 $(LIBRARY_BUILD)/$(SONAME) "$(DESTDIR)$(LIBDIR)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/$(LINK_NAME)"
	install -m 644 csrc/include/cachegemm.h "$(DESTDIR)$(INCLUDEDIR)"
	printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR)' 'includedir=$(INCLUDEDIR)' '' \
		'Name: cachegemm' 'Description: Cache-aware matrix multiplication' 'Version: $(VERSION)' \
		'Libs: -L"$${libdir}" -lcachegemm' 'Cflags: -I"$${includedir}"' >$(LIBRARY_BUILD)/cachegemm.pc
	install -m 644 $(LIBRARY_BUILD)/cachegemm.pc "$(DESTDIR)$(LIBDIR)/pkgconfig"

uninstall:
	rm -f "$(DESTDIR)$(LIBDIR)/$(SONAME)" "$(DESTDIR)$(LIBDIR)/$(LINK_NAME)" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig/cachegemm.pc" "$(DESTDIR)$(INCLUDEDIR)/cachegemm.h"
