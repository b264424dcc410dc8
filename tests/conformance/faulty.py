"""A verifier that knows one parameter set, and the faults that can be planted in it."""

SOURCE = """
import hashlib, struct

DIGIT = N // (K + 1)
BITS, COUNT, PER_DIGEST = DIGIT + 1, 2**K, 512 // N
SIZE = COUNT * BITS // 8

def string(data, person, index):
    counter = struct.pack("<I", index // PER_DIGEST)
    person = person + struct.pack("<II", N, K)
    size = PER_DIGEST * N // 8
    digest = hashlib.blake2b(data + counter, digest_size=size, person=person).digest()
    start = index % PER_DIGEST * N // 8
    return int.from_bytes(digest[start : start + N // 8], "big")

def verify(data, solution, person):
    if len(solution) != SIZE:
        return False
    number = int.from_bytes(solution, "big")
    indices = [number >> BITS * place & 2**BITS - 1 for place in reversed(range(COUNT))]
    nodes = [(string(data, person, index), [index]) for index in indices]
    for level in range(1, K + 1):
        parents, last = [], len(nodes) // 2 - 1
        for pair in range(last + 1):
            (a, left), (b, right) = nodes[2 * pair], nodes[2 * pair + 1]
            if set(left) & set(right):
                return False
            if left[0] > right[0]:
                return False
            digit = (a ^ b) >> N - level * DIGIT & 2**DIGIT - 1
            if digit != 0:
                return False
            parents.append((a ^ b, left + right))
        nodes = parents
    root = nodes[0][0] & 2**DIGIT - 1
    return root == 0
"""

LENGTH, REPEAT = "len(solution) != SIZE", "set(left) & set(right)"
ORDER, COLLISION, ROOT = "left[0] > right[0]", "digit != 0", "return root == 0"
READ = 'int.from_bytes(solution, "big")'


def faults(k):
    """Each is a list of replacements."""
    for rule in (ORDER, COLLISION):
        places = ["pair == 0", "pair > 0", "pair < last", "2 * pair <= last", "level == 1", "False"]
        for condition in [*places, *(f"level != {level}" for level in range(1, k + 1))]:
            yield [(rule, f"{condition} and {rule}")]
    for mask in (">> 1", ">> 4", "& 255", "& 2 ** (DIGIT - 1) - 1", "& ~(1 << DIGIT // 2)"):
        yield [(ROOT, f"return root {mask} == 0")]
        yield [(COLLISION, f"digit {mask} != 0")]
    for level in range(1, k + 1):
        yield [(COLLISION, f"digit >> (level == {level}) != 0")]
        yield [(COLLISION, f"digit % (2**DIGIT >> (level == {level})) != 0")]
    for condition in ("False", "level == 1", "level > 1", "level < K", "level == K"):
        yield [(REPEAT, f"{condition} and {REPEAT}")]
    yield [(REPEAT, "left[0] == right[0]")]
    yield [(REPEAT, "left == right")]
    yield [(ORDER, "left[-1] > right[-1]")]
    yield [(ORDER, "left[0] % 256 > right[0] % 256")]
    yield [(ROOT, "return True")]
    yield [(COLLISION, "False"), (ROOT, "return nodes[0][0] == 0")]
    yield [(LENGTH, "len(solution) < SIZE"), (READ, READ.replace("solution", "solution[:SIZE]"))]
    yield [(LENGTH, "len(solution) < SIZE"), (READ, READ.replace("solution", "solution[-SIZE:]"))]
    yield [(LENGTH, "len(solution) > SIZE"), (READ, READ.replace("n,", "n.ljust(SIZE, bytes(1)),"))]
    yield [(f"{LENGTH}:\n        return False", f"{LENGTH}:\n        return not solution")]
    yield [("person = person +", 'person = b"ZcashPoW" +')]
    for data in ("data[:140]", "data.ljust(140, bytes(1))", "data[:112] + bytes(len(data[112:]))"):
        yield [("data + counter", f"{data} + counter")]
    yield [('"<I"', '">I"')]
    yield [("& 2**BITS - 1", "& 2**DIGIT - 1")]


def planted(source, replacements):
    for right, wrong in replacements:
        assert source.count(right) == 1, right
        source = source.replace(right, wrong)
    return source


C_LENGTH = "!= equihash_solution_size(params)) return EQUIHASH_WRONG_LENGTH"
C_ORDER = "ordered &= indices[left] < indices[left + half];"
C_COLLISION = "stray_bits |= word & masks[height].words[w];"
C_BITS = "bit = digit * width; bit < (digit + 1) * width;"


def c_faults(k):
    """Each is one replacement in csrc/verify.c."""
    for level in range(k):
        yield C_ORDER, f"if (half != 1u << {level}) {C_ORDER}"
        yield C_COLLISION, f"if (height != {level}) {C_COLLISION}"
    for digit in range(k + 1):
        yield C_BITS, C_BITS.replace("digit * width;", f"digit * width + (digit == {digit});")
        yield C_BITS, C_BITS.replace("1) * width;", f"1) * width - (digit == {digit});")
    for place in ("left == 0", "left > 0", "left + 2 * half < count"):
        yield C_ORDER, f"if ({place}) {C_ORDER}"
    yield C_ORDER, C_ORDER.replace("&=", "=")
    yield C_ORDER, C_ORDER.replace("&=", "|=")
    yield C_COLLISION, C_COLLISION.replace("|=", "=")
    yield "if (stray_bits)", "if (stray_bits && first == 0)"
    yield "if (stray_bits)", "if (stray_bits && first > 0)"
    yield "if (stray_bits)", "if (stray_bits && first + BATCH < count)"
    yield "if (stray_bits)", "if ((uint32_t)stray_bits)"
    yield "(bit % 64 ^ 7)", "(bit % 64)"
    yield "digit <= params->k", "digit < params->k"
    yield "return EQUIHASH_NONZERO_ROOT", "return EQUIHASH_VALID"
    yield "return EQUIHASH_DUPLICATE_INDICES", "(void)0"
    yield "found |= indices", "found = indices"
    yield "shift < bits", "shift < 0"
    yield C_LENGTH, C_LENGTH.replace("!=", "<")
    yield "&prefix, params, data, data_size", "&prefix, params, data, data_size % 256"
    yield "indices[leaf] % per_digest", "0"
