/** The defaults are Zcash's: 200, 9 and "ZcashPoW". */
export interface Params {
  n?: number;
  k?: number;
  /** 8 ASCII characters, or 8 bytes. */
  personalization?: string | Uint8Array;
}

export interface SolveOptions extends Params {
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

/** `data` is every byte hashed before the index, and `solution` has no length prefix. */
export function verify(data: Uint8Array, solution: Uint8Array, params?: Params): boolean;

/** What `verify` gives, as `valid`, with the first rule that the solution breaks. */
export function explain(data: Uint8Array, solution: Uint8Array, params?: Params): Verdict;

/** The verified solutions of `data`, sorted by bytes. There may be none. */
export function solve(data: Uint8Array, options?: SolveOptions): Promise<Uint8Array[]>;
