/* The shape of BPF's table of pending calls, which the loader sizes by the memory cap. */
#pragma once

#define HW_CALL_BUCKET_BITS 13 /* at most */
#define HW_CALL_WAYS 8
