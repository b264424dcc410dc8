/** As s-nomp's addon. It is false unless the header has `headerSize` bytes, 140 by default. */
export function verify(
  header: Uint8Array,
  solution: Uint8Array,
  personalization: string,
  n: number,
  k: number,
  headerSize?: number,
): boolean;

/** As Horizen's addon and other forks. The defaults are Zcash's, so if your fork had other
 * parameters built in, add them to the call. It is false unless the header has 140 bytes. */
export function verify(
  header: Uint8Array,
  solution: Uint8Array,
  n?: number,
  k?: number,
  personalization?: string,
): boolean;
