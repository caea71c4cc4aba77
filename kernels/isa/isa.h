/* Instruction sets. A set is a name for some feature bits. A kernel family is one source on the vector layer
 * of simd.h, and each compiled copy exports only a table of functions, ISA_NAME(table):
 *
 * - NAME.isa.c is compiled once for each width of vector, and ISA_TABLE declares its tables;
 * - NAME.dot.c multiplies bytes, so it is compiled for every set, and ISA_DOT_TABLE declares them.
 *
 * The Makefile has each set's compiler flags. */
#ifndef KERNELS_ISA_ISA_H
#define KERNELS_ISA_ISA_H

#include <stdbool.h>

enum {
    FEATURE_AVX2 = 1 << 0, /* with FMA, F16C and BMI2 */
    FEATURE_AVX_VNNI = 1 << 1,
    FEATURE_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    FEATURE_AVX512_VNNI = 1 << 3,
    FEATURE_NEON = 1 << 4,
    FEATURE_NEON_DOT = 1 << 5,
};

/* Each set's name, the set whose *.isa.c copies it uses, and its features. Later ones are faster. */
#if defined(__x86_64__)
#define EACH_ISA(X, argument)                                    \
    X(argument, generic, generic, 0)                             \
    X(argument, avx2, avx2, FEATURE_AVX2)                        \
    X(argument, avx2vnni, avx2, FEATURE_AVX2 | FEATURE_AVX_VNNI) \
    X(argument, avx512, avx512, FEATURE_AVX2 | FEATURE_AVX512)   \
    X(argument, avx512vnni, avx512, FEATURE_AVX2 | FEATURE_AVX512 | FEATURE_AVX512_VNNI)
#elif defined(__aarch64__)
#define EACH_ISA(X, argument)             \
    X(argument, generic, generic, 0)      \
    X(argument, neon, neon, FEATURE_NEON) \
    X(argument, neondot, neon, FEATURE_NEON | FEATURE_NEON_DOT)
#else
#define EACH_ISA(X, argument) X(argument, generic, generic, 0)
#endif

#define ISA_ENUMERATOR(prefix, name, vectors, features) prefix##name,
typedef enum { EACH_ISA(ISA_ENUMERATOR, ISA_) ISA_COUNT } Isa;

const char *isa_name(Isa isa);
unsigned isa_features(Isa isa);
/* Whether this CPU reports every feature of the set. */
bool isa_supported(Isa isa);

/* The set in use by the whole process. Packed weights depend on it, so it changes only while none exist. */
extern Isa isa_active;

#define ISA_PASTE_(name, suffix) name##_##suffix
#define ISA_PASTE(name, suffix) ISA_PASTE_(name, suffix)
#define ISA_NAME(name) ISA_PASTE(name, ISA_SUFFIX)

#define ISA_SHARED_COPY(table, name, vectors, features) &table##_##vectors,
#define ISA_OWN_COPY(table, name, vectors, features) &table##_##name,
#define ISA_DECLARATOR(table, name, vectors, features) table##_##name,

/* Declares the tables, and name() for the active one. */
#define ISA_TABLES(Table, name, COPY)                                \
    extern const Table EACH_ISA(ISA_DECLARATOR, name) name##_none;   \
    static inline const Table *name(void) {                          \
        static const Table *const copies[] = {EACH_ISA(COPY, name)}; \
        return copies[isa_active];                                   \
    }
#define ISA_TABLE(Table, name) ISA_TABLES(Table, name, ISA_SHARED_COPY)
#define ISA_DOT_TABLE(Table, name) ISA_TABLES(Table, name, ISA_OWN_COPY)

/* The calling thread's floating-point mode, for flushing denormals and restoring it afterwards. */
typedef unsigned long FloatMode;
FloatMode float_mode_get(void);
void float_mode_set(FloatMode mode);
FloatMode float_mode_with_flush(FloatMode mode, bool flush_denormals);

#endif
