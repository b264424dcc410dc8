/** The defaults are Zcash's: 200, 9 and "ZcashPoW". Every function throws a `RangeError` for invalid
 * parameters, and a `TypeError` for a wrong type or an unknown option. */
export interface Params {
  n?: number;
  k?: number;
  /** 8 ASCII characters, or 8 bytes. */
  personalization?: string | Uint8Array;
}

export interface SolveOptions extends Params {
  /** Stops the solve, whose promise is then rejected. */
  signal?: AbortSignal;
}

/** The rules, in the order in which they are reported. */
export type Reason =
  | "wrong_length"
  | "duplicate_indices"
  | "out_of_order"
  | "no_collision"
  | "nonzero_root";

export type Verdict = { valid: true; reason: null } | { valid: false; reason: Reason };

/** `data` is every byte hashed before the index, such as a header's first 140. `solution` has no
 * length prefix. A malformed solution gives `false`, and never throws. */
export function verify(data: Uint8Array, solution: Uint8Array, params?: Params): boolean;

/** What `verify` gives, as `valid`, with the first rule that the solution breaks. */
export function explain(data: Uint8Array, solution: Uint8Array, params?: Params): Verdict;

/** The verified solutions of `data`, sorted by bytes. There are about two, and there may be none.
 *
 * It works on the calling thread, and lets the event loop run about every 10 ms. Parameters that
 * need more memory than WebAssembly can get, which is at most 4 GiB, give a `RangeError`. */
export function solve(data: Uint8Array, options?: SolveOptions): Promise<Uint8Array[]>;
