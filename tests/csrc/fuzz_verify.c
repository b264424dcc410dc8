/* A libFuzzer target. An input is n (2 bytes), k, the data's size, the data, and the solution.
 * Every kind of lanes and both entry points must give one verdict. */
#include <stdlib.h>
#include <string.h>

#include "equihash.h"

static void *exact_copy(const uint8_t *bytes, size_t size) {
    return size ? memcpy(malloc(size), bytes, size) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    equihash_params params;
    if (size < 4 || input[3] > size - 4) return 0;
    if (!equihash_params_init(&params, input[0] << 8 | input[1], input[2], "ZcashPoW")) return 0;

    const size_t sizes[2] = {input[3], size - 4 - input[3]};
    uint8_t *const data = exact_copy(input + 4, sizes[0]);
    uint8_t *const solution = exact_copy(input + 4 + sizes[0], sizes[1]);
    void *const scratch = malloc(equihash_verify_scratch_size(&params));
    equihash_verdict verdict;
    equihash_verify_many(&params, 1, input + 4, sizes, &verdict, scratch);
    const bool wrong_length = sizes[1] != equihash_solution_size(&params);
    if ((verdict == EQUIHASH_WRONG_LENGTH) != wrong_length) abort();

    for (int lanes = EQUIHASH_LANES_PORTABLE; lanes <= EQUIHASH_LANES_AVX512; lanes++) {
        params.lanes = (equihash_lanes)lanes;
        if (equihash_lanes_supported(params.lanes) &&
            equihash_verify(&params, data, sizes[0], solution, sizes[1], scratch) != verdict)
            abort();
    }
    free(data);
    free(solution);
    free(scratch);
    return 0;
}
