#include <criterion/criterion.h>
#include <math.h>
#include <stdint.h>

#include "heapwatch/sampling.h"

Test(sampling, the_gap_is_the_exponential_quantile)
{
	for (__u64 mean = 4096; mean <= HW_MAX_SAMPLE_BYTES; mean *= 64) {
		for (__u64 random = 1; random <= UINT32_MAX; random = random * 5 / 4 + 2) {
			double exact = -log((double)(random | 1) / 0x1p32) * (double)mean;
			cr_assert_float_eq((double)hw_sample_gap(random, mean), exact,
					   1 + 1e-6 * (double)mean, "%llu of %llu", random, mean);
		}
	}
}
