"""Checks the machine code in a wheel for Windows: python tests/spills.py WHEEL

Windows aligns the stack to 16 bytes. A compiler that keeps a wider vector there has to realign the
stack or use an unaligned move. If it does neither, the program crashes on some stacks and not on
others, so running it proves little. The main kernels' loops must not spill at all.
"""

import bisect
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ALIGNED_MOVE = re.compile(r"vmov(ap[sd]|dqa|nt)\w* .*%([yz])mm")
WIDTHS = {"y": 32, "z": 64}
# What can come before the stack is realigned. The call touches the pages of a large frame.
PROLOGUE = re.compile(r"push|sub|call|nop|mov +\$|v?mov\w+ +%xmm\d+,.*\(%r[sb]p\)")
MAIN_LOOP = 96  # fused multiply-adds: eight steps of a tile of twelve vectors, or more


def objdump(*arguments):
    return subprocess.check_output(["objdump", *arguments], text=True)


def functions(binary):
    """Split a DLL's code at the entries of its unwind table, into lists of (address, text)."""
    table = objdump("--private-headers", binary).partition("The Function Table")[2]
    starts = sorted(int(x, 16) for x in re.findall(r"^ \w+:\t(\w+) \w+ \w+$", table, re.MULTILINE))
    found = {}
    listing = objdump("--disassemble", "--no-show-raw-insn", binary)
    for address, text in re.findall(r"^ +(\w+):\t(?:[cd]s )*(.*)", listing, re.MULTILINE):
        at = int(address, 16)
        found.setdefault(bisect.bisect(starts, at), []).append((at, text))
    return list(found.values())


def stack_registers(code):
    """Map each register that points into the frame to the alignment that the function gives it."""
    aligned = {"rsp": 16}
    for _, text in code:
        if match := re.match(r"and +\$0xf+([0-9a-e]0),%rsp", text):
            aligned["rsp"] = 256 - int(match[1], 16)
        elif match := re.match(r"(mov|lea) .*%rsp.*,%(rb[px])$", text):
            aligned[match[2]] = aligned["rsp"]
        elif not PROLOGUE.match(text):
            break
    return aligned


def stack_access(text, aligned):
    """Return the offset and the base's alignment, if the instruction reads or writes the frame."""
    match = re.search(r"(-?0x\w+)?\(%(\w+)[,)]", text)
    return (int(match[1] or "0", 16), aligned[match[2]]) if match and match[2] in aligned else None


def misaligned(code):
    """List the instructions that need more alignment than their place in the frame has."""
    aligned, faults = stack_registers(code), []
    for address, text in code:
        move = ALIGNED_MOVE.match(text)
        access = move and stack_access(text, aligned)
        if access and any(x % WIDTHS[move[2]] for x in access):
            faults.append(f"{address:x}: {text}")
    return faults


def main_loops(code):
    """Yield the innermost loops that are an unrolled float tile."""
    addresses = [address for address, _ in code]
    innermost_from = 0
    for end, (address, text) in enumerate(code):
        jump = re.match(r"j(?!mp)\w+ +(?:0x)?([0-9a-f]+)", text)
        if not jump or not addresses[0] <= int(jump[1], 16) <= address:
            continue
        start = bisect.bisect_left(addresses, int(jump[1], 16))
        count = sum(x.startswith("vfmadd231p") for _, x in code[start:end])
        if count >= MAIN_LOOP and start >= innermost_from:
            innermost_from = end
            if 2 * count > end - start:  # the others widen, expand or subtract too
                yield code[start:end]


def spills(code, loop):
    aligned = stack_registers(code)
    return [f"{at:x}: {x}" for at, x in loop if "mm" in x and stack_access(x, aligned)]


def check(binary):
    """Return the faults, and the widths in bytes of the main loops that were examined."""
    faults, widths = [], []
    for code in functions(binary):
        faults += [f"misaligned at {x}" for x in misaligned(code)]
        for loop in main_loops(code):
            widths.append(64 if any("%zmm" in text for _, text in loop) else 32)
            faults += [f"a main loop spills at {x}" for x in spills(code, loop)]
    return faults, widths


def main(wheel):
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        for name in "cachegemm/_cachegemm_core.pyd", "cachegemm/lib/cachegemm.dll":
            faults, widths = check(Path(archive.extract(name, folder)))
            if set(widths) != {32, 64}:
                faults.append("the unrolled loops of AVX2 or AVX-512 are missing")
            if faults:
                sys.exit("\n".join(f"{name}: {fault}" for fault in faults))
            print(f"{name}: no misaligned spill, and none at all in {len(widths)} main loops")


if __name__ == "__main__":
    main(*sys.argv[1:])
