/** As s-nomp's addon. One fork adds the header's size, which is otherwise 140. */
export function verify(
  header: Uint8Array,
  solution: Uint8Array,
  personalization: string,
  n: number,
  k: number,
  headerSize?: number,
): boolean;

/** As the other forks. The defaults are Zcash's. */
export function verify(
  header: Uint8Array,
  solution: Uint8Array,
  n?: number,
  k?: number,
  personalization?: string,
): boolean;
