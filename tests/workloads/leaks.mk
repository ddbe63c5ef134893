# Programs for the scan for leaks, in the ways of building that change what it has to recognise.
# $(call leak_workload,NAME,SOURCE,COMPILER AND FLAGS)
define leak_workload
WORKLOADS += $(WORKLOAD_DIR)/$(1)
$(WORKLOAD_DIR)/$(1): tests/workloads/$(2) $(WORKLOAD_HEADERS)
	$$(call build_workload,$(3))
endef
$(eval $(call leak_workload,at_exit,leaks/at_exit.cc,$(CXX) $(WORKLOAD_CXXFLAGS) -O0))
$(eval $(call leak_workload,at_exit-static,leaks/at_exit.cc,$(CXX) $(WORKLOAD_CXXFLAGS) -static))
$(eval $(call leak_workload,never_frees,leaks/never_frees.c,musl-gcc -g -static))
$(eval $(call leak_workload,overlooked-fixed,overlooked.c,$(CC) $(WORKLOAD_CFLAGS) -fno-pie -no-pie))
$(eval $(call leak_workload,excused,leaks/excused.cc,$(CXX) $(WORKLOAD_CXXFLAGS) -DLITERAL))
$(eval $(call leak_workload,excused-got,leaks/excused.cc,$(CXX) $(WORKLOAD_CXXFLAGS) -fPIC -fno-plt))
$(eval $(call leak_workload,excused-fixed,leaks/excused.cc, \
	$(CXX) $(WORKLOAD_CXXFLAGS) -O0 -fno-pie -no-pie -fcf-protection))
$(eval $(call leak_workload,excused-computed,leaks/excused.cc,$(CXX) $(WORKLOAD_CXXFLAGS) -DCOMPUTED))
$(eval $(call leak_workload,deep_stacks,leaks/deep_stacks.c,$(CC) $(WORKLOAD_CFLAGS)))
$(eval $(call leak_workload,deep_stacks-musl,leaks/deep_stacks.c,musl-gcc -D_GNU_SOURCE -O2 -static))
