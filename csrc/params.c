#include "params.h"

#include <string.h>

const char *equihash_version(void) { return EQUIHASH_VERSION; }

bool equihash_params_init(equihash_params *params, uint32_t n, uint32_t k,
                          const char *personalization) {
    if (k < 3 || k > MAX_K || n % (k + 1) != 0) return false;
    if (n / (k + 1) < 8 || n / (k + 1) > 31 || n > 512) return false;
    if (n % 8 != 0 && !(n == 210 && k == 9)) return false;

    params->n = n;
    params->k = k;
    memcpy(params->personalization, personalization, sizeof params->personalization);
    params->lanes = EQUIHASH_LANES_AVX512;
    while (!equihash_lanes_supported(params->lanes))
        params->lanes = (equihash_lanes)(params->lanes - 1);
    return true;
}

size_t equihash_solution_size(const equihash_params *params) {
    return ((size_t)index_bits(params) << params->k) / 8;
}
