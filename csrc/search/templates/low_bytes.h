/* x86/avx2.c's primitive of this name, in the compiler's own terms. */
#ifndef CG_SEARCH_LOW_BYTES_H
#define CG_SEARCH_LOW_BYTES_H

CG_INLINE ints low_bytes(const ints words[4]) {
    typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES / 4)));
    bytes parts[4];
    EACH (v, 4)
        parts[v] = __builtin_convertvector(words[v], bytes);
    ints all;
    memcpy(&all, parts, sizeof all);
    return all;
}

#endif
