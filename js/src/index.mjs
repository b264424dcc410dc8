// Calls the C library in WebAssembly. csrc/equihash.h has each function's contract.

/** @typedef {import("./types.js").Params} Params */
/** @typedef {Record<string, (...values: number[]) => any>} Functions */
/** @typedef {Functions & {memory: WebAssembly.Memory}} Library */

const WASM = "WASM_IN_BASE64"; // build.mjs fills this in
/** By equihash_verdict. */
const REASONS = /** @type {const} */ ([
  null,
  "wrong_length",
  "duplicate_indices",
  "out_of_order",
  "no_collision",
  "nonzero_root",
]);
const PARAMS_BYTES = 32; // an equihash_params fits
const MEMORY_BYTES = 2 ** 32;
const SLICE_MILLISECONDS = 10;

/** @type {WebAssembly.Module | undefined} */
let compiled;
/** @type {Instance | undefined} */
let verifier;

/** The library with a memory of its own, which never shrinks, and goes when this object does. */
class Instance {
  constructor() {
    compiled ??= new WebAssembly.Module(Uint8Array.from(atob(WASM), (c) => c.charCodeAt(0)));
    this.c = /** @type {Library} */ (new WebAssembly.Instance(compiled).exports);
    this.c._initialize();
    this.params = this.allocate(PARAMS_BYTES + 8);
  }

  /** @param {number} size */
  allocate(size) {
    const address = size < MEMORY_BYTES ? this.c.malloc(size || 1) >>> 0 : 0;
    if (!address) throw new RangeError(`there is no memory for ${size} bytes`);
    return address;
  }

  /** A view that lasts until the next allocation.
   * @param {number} address
   * @param {number} size */
  bytes(address, size) {
    return new Uint8Array(this.c.memory.buffer, address, size);
  }

  /** Gives the size of a solution.
   * @param {Params} params */
  choose({ n = 200, k = 9, personalization = "ZcashPoW", ...others }) {
    for (const name in others) {
      throw new TypeError(`unknown option ${name}; the parameters are n, k and personalization`);
    }
    if (!Number.isInteger(n) || !Number.isInteger(k)) {
      throw new TypeError("n and k must be integers");
    }
    const name = this.params + PARAMS_BYTES;
    this.bytes(name, 8).set(personalizationBytes(personalization));
    if (n !== n >>> 0 || k !== k >>> 0 || !this.c.equihash_params_init(this.params, n, k, name)) {
      throw new RangeError(`invalid parameters (${n},${k}); ${this.nearestValid(n, k)}`);
    }
    return /** @type {number} */ (this.c.equihash_solution_size(this.params));
  }

  /** @param {number} n
   * @param {number} k */
  nearestValid(n, k) {
    const valid = [];
    for (let b = 3; b <= 16; b++) {
      for (let a = 8 * (b + 1); a < 32 * (b + 1); a += b + 1) {
        if (this.c.equihash_params_init(this.params, a, b, this.params + PARAMS_BYTES)) {
          valid.push({ text: `(${a},${b})`, distance: Math.abs(a - n) + 16 * Math.abs(b - k) });
        }
      }
    }
    const nearest = valid.sort((x, y) => x.distance - y.distance).slice(0, 3);
    return `the nearest valid ones are ${nearest.map(({ text }) => text).join(", ")}`;
  }
}

/** @param {unknown} value
 * @param {string} name
 * @returns {asserts value is Uint8Array} */
function requireBytes(value, name) {
  // Unlike instanceof, this also knows the arrays of a frame or of a test runner's sandbox.
  if (Object.prototype.toString.call(value) !== "[object Uint8Array]") {
    throw new TypeError(`${name} must be a Uint8Array or a Buffer`);
  }
}

/** @param {unknown} value */
function requireOptions(value) {
  if (Object.prototype.toString.call(value) !== "[object Object]") {
    throw new TypeError("the last argument must be an object such as { n: 200, k: 9 }");
  }
}

/** @param {string | Uint8Array} value */
function personalizationBytes(value) {
  if (typeof value !== "string") requireBytes(value, "personalization, if it is no string,");
  if (value.length !== 8 || (typeof value === "string" && /[\u0080-\uffff]/.test(value))) {
    throw new RangeError("the personalization must be 8 ASCII characters or bytes, as ZcashPoW is");
  }
  return typeof value === "string" ? value.split("").map((c) => c.charCodeAt(0)) : value;
}

/** @type {typeof import("./types.js").verify} */
function verify(data, solution, params) {
  return explain(data, solution, params).valid;
}

/** @type {typeof import("./types.js").explain} */
function explain(data, solution, params = {}) {
  requireBytes(data, "data");
  requireBytes(solution, "solution");
  requireOptions(params);
  const own = (verifier ??= new Instance());
  // One byte too many shows a wrong length, so a huge solution is never copied.
  const kept = solution.subarray(0, own.choose(params) + 1);
  const scratchSize = own.c.equihash_verify_scratch_size(own.params);
  const scratch = own.allocate(scratchSize + data.length + kept.length);
  const [dataAt, solutionAt] = [scratch + scratchSize, scratch + scratchSize + data.length];
  own.bytes(dataAt, data.length).set(data);
  own.bytes(solutionAt, kept.length).set(kept);
  const pair = [dataAt, data.length, solutionAt, kept.length];
  const code = own.c.equihash_verify(own.params, ...pair, scratch);
  own.c.free(scratch);
  const reason = REASONS[code];
  return reason === null ? { valid: true, reason } : { valid: false, reason };
}

/** Lets the event loop run. A browser slows timers down, to one a second in a hidden tab. */
function nextTurn() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** @param {Uint8Array} a
 * @param {Uint8Array} b */
function byBytes(a, b) {
  const at = a.findIndex((byte, i) => byte !== b[i]);
  return at < 0 ? 0 : a[at] - b[at];
}

/** @type {typeof import("./types.js").solve} */
async function solve(data, options = {}) {
  requireBytes(data, "data");
  requireOptions(options);
  const { signal, ...params } = options;
  if (signal && !signal.throwIfAborted) throw new TypeError("signal must be an AbortSignal");
  const own = new Instance();
  const size = own.choose(params);
  signal?.throwIfAborted();

  const input = Uint8Array.from(data); // the caller may change its own meanwhile
  const inputAt = own.allocate(input.length);
  own.bytes(inputAt, input.length).set(input);
  const needed = Number(own.c.equihash_solver_size(own.params));
  const solver = needed < MEMORY_BYTES && own.c.equihash_solver_create(own.params);
  if (!solver) {
    const mebibytes = Math.ceil(needed / 2 ** 20);
    throw new RangeError(`these parameters need ${mebibytes} MiB, more than WebAssembly has here`);
  }
  own.c.equihash_solver_start(solver, inputAt, input.length);

  let found = 0;
  while (!found) {
    await nextTurn();
    signal?.throwIfAborted();
    const end = performance.now() + SLICE_MILLISECONDS;
    while (!found && performance.now() < end) found = own.c.equihash_solver_step(solver) >>> 0;
  }
  const [count, first] = new Uint32Array(own.c.memory.buffer, found, 2); // of an equihash_found
  const all = Array.from({ length: count }, (_, i) => own.bytes(first + i * size, size).slice());
  if (!all.every((solution) => verify(input, solution, params))) {
    throw new Error("the solver gave a wrong solution");
  }
  return all.sort(byBytes).filter((each, i) => i === 0 || byBytes(each, all[i - 1]));
}

export { explain, solve, verify };
