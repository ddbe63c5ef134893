/* One run of bytes that works at any address. Anything else that is referred to fails the link. */
SECTIONS
{
	.text : { *(.header) *(.text .text.* .rodata .rodata.*) }
	/DISCARD/ : { *(*) }
}
