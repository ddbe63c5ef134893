/* python_known.h: the code objects of recent walks, by address, so that their texts need not be
 * read again. That is safe in two cases only: within one walk, and from 3.12, when a code has a
 * version. Nothing else tells a code from the next one at its address. */
#pragma once
#include "python_code.h"

#define KNOWN_CODES 4096

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, KNOWN_CODES);
	__type(key, __u32);
	__type(value, struct known_code);
} known_codes SEC(".maps");

static __always_inline __u64 check_of(const struct known_code *known, __u64 tag)
{
	return tag ^ known->code ^ known->version ^ known->first_traceable ^ known->walk;
}

/* Versions count within an interpreter, and a process may have several. 0 if there is none. */
static __always_inline __u64 version_of_code(const struct python_scratch *python)
{
	const struct hw_python_layout *layout = &python->layout;
	__u64 version = PYTHON_FIELD(__u32, python->code_bytes, layout->code_version);

	if (!layout->code_version || !version)
		return 0;
	for (int which = 0; which < HW_PYTHON_TEXTS; which++)
		version = hw_chain(version, PYTHON_FIELD(__u64, python->code_bytes,
							 layout->code_texts[which]));
	return version;
}

static __always_inline bool read_python_code(struct python_scratch *python, __u64 address)
{
	__u64 bytes = python->layout.code_bytes;
	if (bpf_probe_read_user(python->code_bytes, bytes, (const void *)address))
		return false;

	__u64 type = PYTHON_FIELD(__u64, python->code_bytes, PYTHON_OBJECT_TYPE);
	if (type == python->code_type)
		return type != 0;
	if (read_word(type + PYTHON_TYPE_FIXED_BYTES) != bytes)
		return false;
	python->code_type = type;
	return true;
}

/* Fills in python->known. False if there is no code object at the address. */
__noinline int know_python_code(struct python_scratch *python, __u64 address)
{
	if (!python)
		return 0;

	__u64 tag = hw_mix(python->space + address);
	__u32 index = tag % KNOWN_CODES;
	struct known_code *shared = bpf_map_lookup_elem(&known_codes, &index);
	struct known_code *known = &python->known;
	if (!shared)
		return 0;

	*known = *shared;
	bool is_known = known->check == check_of(known, tag);
	if (is_known && known->walk == python->walk)
		return 1;
	if (!read_python_code(python, address))
		return 0;

	__u64 version = version_of_code(python);
	bool is_same = is_known && version && version == known->version &&
		       was_sent(sent_id_of(python, known->code));
	if (!is_same)
		known->code = identify_python_code(python);
	known->version = version;
	known->first_traceable =
		PYTHON_FIELD(__u32, python->code_bytes, python->layout.code_first_traceable);
	known->walk = python->has_unsent_code ? 0 : python->walk;
	known->check = check_of(known, tag);
	*shared = *known;
	return 1;
}
