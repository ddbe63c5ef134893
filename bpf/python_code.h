/* python_code.h: knows a Python code object by its contents, and sends those once.
 * An address will not do: the next code object and its names often land where the last ones lay.
 * They are read here, while a frame keeps them alive. */
#pragma once
#include "heapwatch/python.h"
#include "sent.h"

/* The same in every supported version. */
enum {
	PYTHON_OBJECT_TYPE = 8,
	PYTHON_OBJECT_LENGTH = 16,
	PYTHON_TYPE_FIXED_BYTES = 32,
	PYTHON_STRING_STATE = 32,
	PYTHON_BYTES_DATA = 32,
	PYTHON_IS_COMPACT = 1 << 5,
	PYTHON_IS_ASCII = 1 << 6,
};

struct python_text {
	__u64 object;
	__u64 data;
	__u32 bytes;
	__u32 character_bytes; /* 0 if it could not be read */
	__u64 hash;
};

/* An entry of python_known.h's table. */
struct known_code {
	__u64 check; /* an entry that is caught half written matches nothing */
	__u64 code;
	__u64 version;
	__u64 first_traceable;
	__u64 walk; /* the latest that had it */
};

#define FRAME_WINDOW_BYTES 1024
#define FIRST_READ_BYTES 256
#define PIECE_WORDS (HW_PYTHON_PIECE_BYTES / 8)

/* Apart from the thread's own scratch space, so that only Python's threads pay for it. */
struct python_scratch {
	struct hw_python_layout layout;
	bool has_unsent_code;
	__u64 space;
	__u64 code_type; /* the latest type that had the size of code objects */

	__u64 walk; /* a random number */
	__u64 thread_pointer;
	__u64 state;
	__u64 frame;
	__u64 cframe;
	__u64 hash;
	__u32 place;

	__u64 window_start, window_end;

	/* Each has room for any offset of one byte. */
	__u8 window[FRAME_WINDOW_BYTES + 256 + 8] __attribute__((aligned(8)));
	__u8 code_bytes[256 + 8] __attribute__((aligned(8)));

	struct known_code known;
	struct python_text texts[HW_PYTHON_TEXTS];
	struct hw_python_text_record piece;
	struct hw_python_stack_record stack;
};

/* What bpf_loop passes on must be on the stack. */
struct python_walker {
	struct python_scratch *python;
};

#define PYTHON_FIELD(type, bytes, offset) (*(const type *)((bytes) + ((offset) & -sizeof(type))))

/* Global, like those below, so that it is verified once. */
__noinline __u64 hash_python_words(const struct python_scratch *python, __u64 hash, __u64 start,
				   __u64 bytes)
{
	if (!python)
		return 0;

	const __u64 *words = python->piece.data;
	__u64 last = bytes / 8;
	/* 6.1's verifier needs a constant bound, which must stay apart from the other. */
#pragma nounroll
	for (__u64 i = 0; i < PIECE_WORDS; i++) {
		__u64 word = words[(start / 8 + i) % PIECE_WORDS];
		barrier_var(last);
		if (i == last)
			return hw_chain(hash, word & ((1ULL << bytes % 8 * 8) - 1));
		hash = hw_chain(hash, word);
	}
	return hash;
}

/* Finds and hashes one text of the code at hand. One that cannot be read is empty. */
__noinline __u64 hash_python_text(struct python_scratch *python, __u64 which)
{
	if (!python || which >= HW_PYTHON_TEXTS)
		return 0;

	struct python_text *text = &python->texts[which];
	__u64 *words = python->piece.data;
	__u64 object = PYTHON_FIELD(__u64, python->code_bytes, python->layout.code_texts[which]);
	/* Neighbouring frames often share their file. Each walk begins with none. */
	if (object == text->object)
		return text->hash;

	/* A read costs much the same whatever its size, and most texts fit in this one. */
	__u64 held = LEAST_PAGE_BYTES - object % LEAST_PAGE_BYTES;
	if (held > FIRST_READ_BYTES)
		held = FIRST_READ_BYTES;
	if (held <= PYTHON_STRING_STATE)
		held = PYTHON_STRING_STATE + 1;
	bool is_read = bpf_probe_read_user(words, held, (const void *)object) == 0;
	__u64 state = words[PYTHON_STRING_STATE / 8];
	__u64 limit = HW_MAX_PYTHON_LINES_BYTES;
	text->object = object;
	text->data = object + PYTHON_BYTES_DATA;
	text->character_bytes = is_read;
	if (which != HW_PYTHON_LINES) {
		limit = HW_MAX_PYTHON_NAME_BYTES;
		text->character_bytes = state >> 2 & 7;
		text->data = object + python->layout.compact_data;
		if (!(state & PYTHON_IS_COMPACT))
			text->data = read_word(text->data);
		else if (state & PYTHON_IS_ASCII)
			text->data = object + python->layout.ascii_data;
	}
	__u64 whole = words[PYTHON_OBJECT_LENGTH / 8] * text->character_bytes;
	text->bytes = whole < limit ? whole : limit;
	text->hash = hw_chain(whole, text->character_bytes);

	/* The rest of a long one is known by where it lies. */
	__u64 bytes = *(volatile __u32 *)&text->bytes;
	if (bytes >= HW_PYTHON_PIECE_BYTES) {
		bytes = HW_PYTHON_PIECE_BYTES - 1;
		text->hash = hw_chain(text->hash, object);
		if (python->layout.code_version)
			text->hash += PYTHON_FIELD(__u32, python->code_bytes,
						   python->layout.code_version);
	}
	__u64 start = text->data - object;
	if (start > held || start + bytes > held) {
		bpf_probe_read_user(words, bytes, (const void *)text->data);
		start = 0;
	}
	text->hash = hash_python_words(python, text->hash, start, bytes);
	return text->hash;
}

static long send_python_piece(__u32 step __attribute__((unused)), struct python_walker *walker)
{
	struct python_scratch *python = walker->python;
	struct hw_python_text_record *piece = &python->piece;
	__u64 which = piece->text;
	if (which >= HW_PYTHON_TEXTS)
		return 1;

	const struct python_text *text = &python->texts[which];
	__u64 bytes = text->bytes - piece->start;
	piece->is_last = bytes <= HW_PYTHON_PIECE_BYTES;
	barrier_var(bytes);
	if (bytes > HW_PYTHON_PIECE_BYTES)
		bytes = HW_PYTHON_PIECE_BYTES;
	piece->is_cut = !text->character_bytes || text->bytes == HW_MAX_PYTHON_LINES_BYTES;
	if (bpf_probe_read_user(piece->data, bytes, (const void *)(text->data + piece->start))) {
		piece->is_last = piece->is_cut = true;
		bytes = 0;
	}
	piece->bytes = bytes;
	piece->character_bytes = text->character_bytes;
	if (!has_room(SHARE_ALLOCS) ||
	    bpf_ringbuf_output(own_ring(), piece,
			       offsetof(struct hw_python_text_record, data) + bytes,
			       BPF_RB_NO_WAKEUP))
		return 1;

	piece->text += piece->is_last;
	piece->start = piece->is_last ? 0 : piece->start + bytes;
	return 0;
}

/* Only one ring's records are sure to be read in the order in which they were sent. */
static __always_inline __u64 sent_id_of(const struct python_scratch *python, __u64 code)
{
	return hw_mix(code ^ (python->space + own_ring_index()));
}

/* Returns the hash that names the code at hand, which is never 0. */
static __always_inline __u64 identify_python_code(struct python_scratch *python)
{
	__s32 first_line = PYTHON_FIELD(__s32, python->code_bytes, python->layout.code_first_line);
	__u64 code = (__u32)first_line;
	for (__u64 which = 0; which < HW_PYTHON_TEXTS; which++)
		code = hw_mix(code + hash_python_text(python, which));
	code |= 1;

	__u64 id = sent_id_of(python, code);
	if (was_sent(id))
		return code;

	struct python_walker walker = { python };
	python->piece.code = code;
	python->piece.first_line = first_line;
	python->piece.text = 0;
	python->piece.start = 0;
	bpf_loop(1 + (2 * HW_MAX_PYTHON_NAME_BYTES + HW_MAX_PYTHON_LINES_BYTES) /
				 HW_PYTHON_PIECE_BYTES,
		 send_python_piece, &walker, 0);
	if (python->piece.text == HW_PYTHON_TEXTS)
		note_sent(id);
	else
		python->has_unsent_code = true;
	return code;
}
