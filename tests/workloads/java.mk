WORKLOADS += $(BUILD)/workloads/Leaks.class
$(BUILD)/workloads/Leaks.class: tests/workloads/java/Leaks.java
	$(call say,JAVAC,$<)
	@mkdir -p $(@D)
	$(Q)javac --release 11 -d $(@D) $<
