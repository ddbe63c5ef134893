# `make install` takes PREFIX, SYSCONFDIR and DESTDIR. `make deb` builds a Debian package.
PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
DOCDIR = $(PREFIX)/share/doc/heapwatch
CONFIG = $(SYSCONFDIR)/heapwatch/heapwatch.conf
DEB := $(BUILD)/heapwatch_$(VERSION)_amd64.deb

fill_in = sed -e 's|@BINDIR@|$(PREFIX)/bin|' -e 's|@CONFIG@|$(CONFIG)|' \
	-e 's|@DOCDIR@|$(DOCDIR)|' -e 's|@VERSION@|$(VERSION)|'
INSTALL_DATA := install -D -m 644

$(BUILD)/heapwatch.1.in: packaging/heapwatch.1.in packaging/manual.awk $(BUILD)/heapwatch
	$(Q)$(BUILD)/heapwatch --help | awk -f packaging/manual.awk - $< >$@

.PHONY: install deb
install: $(BUILD)/heapwatch $(BUILD)/heapwatch.1.in
	$(call say,INSTALL,"$(DESTDIR)$(PREFIX)")
	$(Q)install -D $< "$(DESTDIR)$(PREFIX)/bin/heapwatch"
	$(Q)$(fill_in) $(BUILD)/heapwatch.1.in | \
		$(INSTALL_DATA) /dev/stdin "$(DESTDIR)$(PREFIX)/share/man/man1/heapwatch.1"
	$(Q)$(fill_in) packaging/heapwatch.service.in | \
		$(INSTALL_DATA) /dev/stdin "$(DESTDIR)$(PREFIX)/lib/systemd/system/heapwatch.service"
	$(Q)$(INSTALL_DATA) packaging/heapwatch.sysusers \
		"$(DESTDIR)$(PREFIX)/lib/sysusers.d/heapwatch.conf"
	$(Q)$(INSTALL_DATA) packaging/heapwatch.bash \
		"$(DESTDIR)$(PREFIX)/share/bash-completion/completions/heapwatch"
	$(Q)$(INSTALL_DATA) -t "$(DESTDIR)$(DOCDIR)" LICENSE $(wildcard docs/*.*)
	$(Q)$(INSTALL_DATA) -t "$(DESTDIR)$(DOCDIR)/examples" examples/service/*
	$(Q)test -e "$(DESTDIR)$(CONFIG)" || \
		$(INSTALL_DATA) packaging/heapwatch.conf "$(DESTDIR)$(CONFIG)"

deb: $(BUILD)/heapwatch
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) --no-print-directory -o $< install DESTDIR=$(BUILD)/deb PREFIX=/usr SYSCONFDIR=/etc
	$(call say,DEB,$(DEB))
	$(Q)packaging/make-deb $(BUILD)/deb $(VERSION) $(DEB)
