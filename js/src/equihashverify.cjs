// The interface of the `equihashverify` addon, whose forks order their arguments differently.
"use strict";
const equihash = require("equihash-solver");

/**
 * @param {Uint8Array} header
 * @param {Uint8Array} solution
 * @param {any[]} rest
 */
exports.verify = (header, solution, ...rest) => {
  const [personalization, n, k, headerSize = 140] =
    typeof rest[2] === "number" || typeof rest[0] === "string" ? rest : [rest[2], rest[0], rest[1]];
  if (!Number.isInteger(headerSize)) throw new TypeError("the header's size must be an integer");
  const valid = equihash.verify(header, solution, { n, k, personalization });
  return valid && header.length === headerSize;
};
