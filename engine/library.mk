# libonnxd. `make` does not build it; `make library` and `make install` do.
VERSION := $(shell sed -n 's/.*define ONNXD_VERSION "\(.*\)"/\1/p' engine/include/onnxd.h)
# Raised only by a release that breaks compiled programs.
SONAME := libonnxd.so.0
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
OBJCOPY ?= objcopy
PUBLIC_HEADERS := $(call find_files,engine/include,*.h)
LIBRARIES := $(BUILD)/libonnxd.a $(BUILD)/libonnxd.so

.PHONY: library install-library uninstall-library
library: $(LIBRARIES)

# No public function reads audio, and libsoxr would bring libgomp, which pins a program under OMP_PROC_BIND.
AUDIO_OBJECTS := $(patsubst %,$(BUILD)/obj/engine/media/%.o,audio mp3 recording sndfile vorbis)

# The engine's internal names have no prefix. Linked into one object, they can all be made local.
$(BUILD)/obj/libonnxd.o: $(filter-out $(AUDIO_OBJECTS),$(ENGINE_OBJECTS))
	@echo "LINK $@"
	@$(LD) -r -o $@ $^
	@$(OBJCOPY) --localize-hidden --wildcard --keep-global-symbol='onnxd_*' $@

$(BUILD)/libonnxd.a: $(BUILD)/obj/libonnxd.o
	@$(AR) rcsD $@ $<

$(BUILD)/libonnxd.so: $(BUILD)/obj/libonnxd.o
	@$(filter-out -pie,$(LINK)) -shared -Wl,-soname,$(SONAME) -o $@ $< $(ENGINE_LIBS)

install: install-library
install-library: $(LIBRARIES)
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" $(PUBLIC_HEADERS)
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(BUILD)/libonnxd.a
	install -m 644 $(BUILD)/libonnxd.so "$(DESTDIR)$(LIBDIR)/libonnxd.so.$(VERSION)"
	ln -sf libonnxd.so.$(VERSION) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libonnxd.so"
	install -D -m 644 engine/onnxd.pc.in "$(DESTDIR)$(LIBDIR)/pkgconfig/onnxd.pc"
	sed -i -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		-e 's|@LIBS@|$(ENGINE_LIBS)|' "$(DESTDIR)$(LIBDIR)/pkgconfig/onnxd.pc"

uninstall: uninstall-library
uninstall-library:
	rm -f $(foreach header,$(notdir $(PUBLIC_HEADERS)),"$(DESTDIR)$(INCLUDEDIR)/$(header)")
	rm -f "$(DESTDIR)$(LIBDIR)"/libonnxd.* "$(DESTDIR)$(LIBDIR)/pkgconfig/onnxd.pc"
