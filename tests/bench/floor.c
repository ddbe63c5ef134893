/* floor OBJECT PID LIBRARY MALLOC_OFFSET EXIT_OFFSET FREE_OFFSET
 *
 * Puts empty probes on one process's malloc, a way out of it, and free, until stdin ends. They are
 * attached by heapwatch's own code, so that only the programs differ. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>

#include "collect/links.h"
#include "heapwatch.skel.h"

static void load(const char *path, enum link_kind kind, struct heapwatch_bpf *bpf)
{
	bpf->obj = bpf_object__open(path);
	if (!bpf->obj)
		err(1, "opening %s", path);
	bpf->progs.perf_entry = bpf_object__find_program_by_name(bpf->obj, "perf_entry");
	bpf->progs.multi_entry = bpf_object__find_program_by_name(bpf->obj, "multi_entry");
	links_select_programs(bpf, kind);
	if (bpf_object__load(bpf->obj) < 0)
		err(1, "loading %s", path);
}

int main(int argc, char **argv)
{
	if (argc != 7)
		errx(2, "usage: floor OBJECT PID LIBRARY MALLOC_OFFSET EXIT_OFFSET FREE_OFFSET");

	const struct probe probes[] = {
		{ .file_offset = strtoull(argv[4], NULL, 0), .site.call = HW_CALL_ALLOC },
		{ .file_offset = strtoull(argv[5], NULL, 0), .site.call = HW_CALL_EXIT },
		{ .file_offset = strtoull(argv[6], NULL, 0), .site.call = HW_CALL_FREE },
	};
	struct link_request request = {
		.file_fd = open(argv[3], O_RDONLY),
		.probes = probes,
		.probe_count = G_N_ELEMENTS(probes),
		.tid = strtoul(argv[2], NULL, 10),
	};
	if (request.file_fd < 0)
		err(1, "opening %s", argv[3]);
	if ((pid_t)request.tid <= 0)
		errx(2, "%s is no pid", argv[2]);

	struct error error;
	if (link_kind_choose(&error, &request.kind) < 0)
		errx(1, "%s", error.text);
	struct heapwatch_bpf bpf = { 0 };
	load(argv[1], request.kind, &bpf);
	int rc = links_open(&bpf, &request, g_ptr_array_new());
	if (rc < 0)
		errx(1, "attaching: %s", strerror(-rc));

	printf("attached by %s links\n", link_kind_name(request.kind));
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
