/* The program in the manual of 0.3.0, which must go on working. */
#include <stdio.h>
#include "equihash.h"

int main(void) {
    uint8_t header[140 + 3 + 1344];
    uint32_t scratch[1024]; /* equihash_verify_scratch_size, for k = 9 */
    equihash_params params;
    equihash_params_init(&params, 200, 9, "ZcashPoW");
    if (fread(header, sizeof header, 1, stdin) != 1) return EQUIHASH_WRONG_LENGTH;
    return equihash_verify(&params, header, 140, header + 143, 1344, scratch);
}
