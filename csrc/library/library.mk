# Builds libcachegemm without Python, and installs it. Included by the Makefile.
# The flags are in flags.mk, from which build.py makes the wheel's copy too.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
LIBRARY_BUILD ?= build/library

TRIPLE := $(shell $(CC) -dumpmachine 2>/dev/null)
SYSTEM := $(if $(findstring darwin,$(TRIPLE))$(findstring macos,$(TRIPLE)),macos,linux)
ARCHITECTURE := $(subst aarch64,arm64,$(subst amd64,x86_64,$(firstword $(subst -, ,$(TRIPLE)))))

VERSION := $(shell sed -n 's/.*define CACHEGEMM_VERSION "\(.*\)"/\1/p' csrc/include/cachegemm.h)

LIBRARY := $($(SYSTEM).library)
LIBRARY_OBJECTS := $(patsubst %.c,$(LIBRARY_BUILD)/%.o, \
	$(filter-out $(extension.files),$(call sources_for,$(ARCHITECTURE))))

accepted = $(shell echo 'int x;' | $(CC) -Werror $1 -xc -c - -o /dev/null 2>/dev/null && echo $1)
LIBRARY_FLAGS := $(LANGUAGE_FLAGS) $(CODE_FLAGS) $($(SYSTEM).flags) \
	$(foreach flag,$(OPTIONAL_FLAGS),$(call accepted,$(flag))) $(SYMBOL_FLAGS) -DNDEBUG -fPIC -Icsrc

# The flags from pkg-config name no folder to search at run time, so the library has to name its own.
macos.folder = $(LIBDIR)
# The name that programs ask for, if they were linked with an installation of release 0.2.
linux.alias = $(LIBRARY).0
macos.alias = libcachegemm.0.dylib

.PHONY: library install uninstall

library: $(LIBRARY_BUILD)/$(LIBRARY)

$(LIBRARY_BUILD)/%.o: %.c flags.mk
	@mkdir -p $(@D)
	$(CC) $(LIBRARY_FLAGS) $(call flags_of,$<) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(LIBRARY_BUILD)/$(LIBRARY): $(LIBRARY_OBJECTS)
	$(CC) $($(SYSTEM).library_link) $(CFLAGS) $(LDFLAGS) $^ $($(SYSTEM).link) -o $@

-include $(LIBRARY_OBJECTS:.o=.d)

install: library
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 $(LIBRARY_BUILD)/$(LIBRARY) "$(DESTDIR)$(LIBDIR)"
	ln -sf $(LIBRARY) "$(DESTDIR)$(LIBDIR)/$($(SYSTEM).alias)"
	install -m 644 csrc/include/cachegemm.h "$(DESTDIR)$(INCLUDEDIR)"
	printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR)' 'includedir=$(INCLUDEDIR)' '' \
		'Name: cachegemm' 'Description: Cache-aware matrix multiplication' 'Version: $(VERSION)' \
		'Libs: -L"$${libdir}" -lcachegemm' 'Cflags: -I"$${includedir}"' >$(LIBRARY_BUILD)/cachegemm.pc
	install -m 644 $(LIBRARY_BUILD)/cachegemm.pc "$(DESTDIR)$(LIBDIR)/pkgconfig"

uninstall:
	rm -f "$(DESTDIR)$(LIBDIR)/$(LIBRARY)" "$(DESTDIR)$(LIBDIR)/$($(SYSTEM).alias)" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig/cachegemm.pc" "$(DESTDIR)$(INCLUDEDIR)/cachegemm.h"
