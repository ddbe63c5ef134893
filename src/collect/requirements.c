#include "collect/requirements.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "proc/fields.h"

/* Below these, heapwatch cannot even start, and would fail wherever the limit was first felt. */
static int check_limits(struct error *err)
{
	static const struct {
		int resource;
		char option;
		unsigned least, unit; /* as ulimit counts */
		const char *what;
	} needs[] = {
		{ RLIMIT_NOFILE, 'n', 128, 1, "open files" },
		{ RLIMIT_AS, 'v', 1 << 20, 1024, "address space" },
		{ RLIMIT_DATA, 'd', 256 << 10, 1024, "data" },
		{ RLIMIT_STACK, 's', 1 << 10, 1024, "stack" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(needs); i++) {
		struct rlimit limit;
		getrlimit(needs[i].resource, &limit);
		if (limit.rlim_cur / needs[i].unit < needs[i].least)
			return error_set(
				err, -ENOMEM,
				"the limit on %s is too low; raise `ulimit -%c` to at least %u, "
				"and use prlimit to limit only the target",
				needs[i].what, needs[i].option, needs[i].least);
	}
	return 0;
}

static int check_privileges(struct error *err)
{
	g_autofree char *status = fields_read(AT_FDCWD, "/proc/self/status", NULL);
	const char *mask = fields_find(status, "CapEff:");
	if (!mask)
		return error_set(
			err, -ENOENT,
			"/proc does not show this process; mount it for this PID namespace");

	uint64_t held = g_ascii_strtoull(mask, NULL, 16);
	bool bpf = held >> CAP_BPF & 1;
	bool perfmon = held >> CAP_PERFMON & 1;
	if (!(held >> CAP_SYS_ADMIN & 1) && !(bpf && perfmon))
		return error_set(err, -EPERM, "no permission to load probes: %s missing; %s",
				 bpf	   ? "CAP_PERFMON is"
				 : perfmon ? "CAP_BPF is"
					   : "CAP_BPF and CAP_PERFMON are",
				 geteuid() ? "run heapwatch as root, with sudo"
					   : "grant them and CAP_SYS_ADMIN, or use a privileged "
					     "container");

	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_KPROBE, NULL) != 1)
		return error_set(
			err, -EPERM,
			"the kernel refuses BPF tracing programs; run heapwatch outside any "
			"user namespace or seccomp filter, on a kernel with CONFIG_BPF_EVENTS");
	return 0;
}

static int check_version(struct error *err)
{
	/* New in 6.1. It stands for the verifier of that release, which cannot be asked about. */
	if (libbpf_probe_bpf_map_type(BPF_MAP_TYPE_USER_RINGBUF, NULL) == 1)
		return 0;
	return error_set(err, -ENOTSUP, "this kernel's BPF is too old; use Linux 6.1 or later");
}

/* libbpf 1.1's own test of a helper goes by the verifier's wording, which has since changed. */
static int check_lockdown(struct error *err)
{
	const struct bpf_insn read_nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = 1, .src_reg = 10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = 1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = 2, .imm = 8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = 3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	AUTO(close)
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", read_nothing,
				    G_N_ELEMENTS(read_nothing), NULL);
	if (program >= 0)
		return 0;
	return error_set(err, -EPERM,
			 "kernel lockdown (confidentiality) forbids BPF tracing; boot with "
			 "lockdown=integrity or none");
}

static int check_btf(struct error *err)
{
	struct stat status;
	if (stat("/sys/kernel/btf/vmlinux", &status) == 0 && status.st_size > 0)
		return 0;
	return error_set(err, -ENOENT,
			 "the kernel's BTF, /sys/kernel/btf/vmlinux, is missing; mount sysfs, or "
			 "use a kernel built with CONFIG_DEBUG_INFO_BTF");
}

static int check_uprobes(struct error *err)
{
	if (access("/sys/bus/event_source/devices/uprobe/type", R_OK) == 0)
		return 0;
	return error_set(err, -ENOENT,
			 "the kernel has no uprobes; use one built with CONFIG_UPROBE_EVENTS");
}

const struct requirement requirements[] = {
	{ "limits", "leave room to start", check_limits },
	{ "privileges", "may load BPF tracing programs", check_privileges },
	{ "BPF", "has the features of Linux 6.1", check_version },
	{ "lockdown", "allows tracing", check_lockdown },
	{ "BTF", "the kernel describes its types", check_btf },
	{ "uprobes", "available", check_uprobes },
	{ 0 },
};

int requirements_check(struct error *err)
{
	int rc = 0;
	for (const struct requirement *each = requirements; each->name && rc == 0; each++)
		rc = each->check(err);
	return rc;
}
