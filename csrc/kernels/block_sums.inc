/* Strassen's passes over blocks: several lines into one, and one into several. They go through the
 * lines side by side, since memory delivers more to several streams than to one. */

CG_INLINE void fetch_step(const char *from) {
    EACH (line, 4 * VECTOR_BYTES / CG_LINE)
        __builtin_prefetch(from + line * CG_LINE, 0, 2);
}

#define COMBINE(name, vec)                                                                         \
    static void combine_##name(char *total, const char *const *x, const bool *subtract, int terms, \
                               ptrdiff_t count, ptrdiff_t next) {                                  \
        const ptrdiff_t bytes = count * (ptrdiff_t)sizeof(any_##name);                             \
        ptrdiff_t at = 0;                                                                          \
        for (; at + 4 * VECTOR_BYTES <= bytes; at += 4 * VECTOR_BYTES) {                           \
            for (int term = 0; term < terms; term++)                                               \
                fetch_step(x[term] + at + next);                                                   \
            vec sum[4];                                                                            \
            EACH (v, 4)                                                                            \
                sum[v] = ((const any_##vec *)(x[0] + at))[v];                                      \
            for (int term = 1; term < terms; term++) {                                             \
                const vec sign = (vec){0} + (any_##name)(subtract[term] ? -1 : 1);                 \
                EACH (v, 4)                                                                        \
                    sum[v] = fma_##vec(sign, ((const any_##vec *)(x[term] + at))[v], sum[v]);      \
            }                                                                                      \
            EACH (v, 4)                                                                            \
                ((any_##vec *)(total + at))[v] = sum[v];                                           \
        }                                                                                          \
        for (; at < bytes; at += sizeof(any_##name)) {                                             \
            any_##name sum = *(const any_##name *)(x[0] + at);                                     \
            for (int term = 1; term < terms; term++)                                               \
                sum += (subtract[term] ? -1.0F : 1.0F) * *(const any_##name *)(x[term] + at);      \
            *(any_##name *)(total + at) = sum;                                                     \
        }                                                                                          \
    }
#define DISTRIBUTE(name, vec)                                                                      \
    static void distribute_##name(char *const *c, const cg_update *updates, int count_of_c,        \
                                  const char *sums, ptrdiff_t count, ptrdiff_t next) {             \
        const ptrdiff_t bytes = count * (ptrdiff_t)sizeof(any_##name);                             \
        ptrdiff_t at = 0;                                                                          \
        for (; at + 4 * VECTOR_BYTES <= bytes; at += 4 * VECTOR_BYTES)                             \
            for (int i = 0; i < count_of_c; i++) {                                                 \
                const vec alpha = updates[i].alpha.name - (vec){0},                                \
                          beta = updates[i].beta.name - (vec){0};                                  \
                any_##vec *to = (any_##vec *)(c[i] + at);                                          \
                fetch_step(c[i] + at + next);                                                      \
                vec total[4];                                                                      \
                EACH (v, 4)                                                                        \
                    total[v] = updates[i].overwrite ? beta : beta * (vec)to[v];                    \
                EACH (v, 4)                                                                        \
                    to[v] = fma_##vec(alpha, ((const any_##vec *)(sums + at))[v], total[v]);       \
            }                                                                                      \
        for (; at < bytes; at += sizeof(any_##name))                                               \
            for (int i = 0; i < count_of_c; i++) {                                                 \
                any_##name *to = (any_##name *)(c[i] + at), beta = updates[i].beta.name;           \
                *to = updates[i].alpha.name * *(const any_##name *)(sums + at) +                   \
                      (updates[i].overwrite ? beta : beta * *to);                                  \
            }                                                                                      \
    }
COMBINE(f32, floats)
COMBINE(f64, doubles)
DISTRIBUTE(f32, floats)
DISTRIBUTE(f64, doubles)
