/* Compiles the file BODY once for each instruction set, and chooses among them. BODY defines NAME(run), for a Job. */

#if defined(__x86_64__)
#include <immintrin.h>
#if defined(_MSC_VER) /* there, clang before 19 leaves out the sets that the whole file is not compiled for */
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#endif
#endif

#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 8")
#define Vector NAME(Vector)
#define Bits NAME(Bits)

#if defined(__x86_64__)
#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 8
#define FMA _mm512_fmadd_pd
#define LEAST _mm512_min_pd
#define MOST _mm512_max_pd
#define SUM _mm512_reduce_add_pd
#include "_one_set.h"

#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define FMA _mm256_fmadd_pd
#define LEAST _mm256_min_pd
#define MOST _mm256_max_pd
#define SUM(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#include "_one_set.h"
#endif

#define NAME(name) name##_portable
#define TARGET
#define LANES 2
#define FMA(a, b, c) ((Vector){fma((a)[0], (b)[0], (c)[0]), fma((a)[1], (b)[1], (c)[1])})
#define LEAST(a, b) ((Vector){fmin((a)[0], (b)[0]), fmin((a)[1], (b)[1])})
#define MOST(a, b) ((Vector){fmax((a)[0], (b)[0]), fmax((a)[1], (b)[1])})
#define SUM(v) ((v)[0] + (v)[1])
#include "_one_set.h"

typedef struct {
    const char *name;
    int lanes;
    Status (*run)(const Job *);
} InstructionSet;

/* Those that this processor runs, fastest first, up to one with no name. */
static const InstructionSet *usable_sets(void) {
    static const InstructionSet sets[] = {
#if defined(__x86_64__)
        {"avx512", 8, run_avx512},
        {"avx2", 4, run_avx2},
#endif
        {"portable", 2, run_portable},
        {NULL, 0, NULL},
    };
#if defined(__x86_64__)
    if (vector_level() < AVX2) return sets + 2;
    if (vector_level() < AVX512) return sets + 1;
#endif
    return sets;
}

/* NULL if this processor does not run it. */
static const InstructionSet *set_named(const char *name) {
    for (const InstructionSet *set = usable_sets(); set->name; set++)
        if (!strcmp(set->name, name)) return set;
    return NULL;
}

/* Runs the job without the GIL. True if every value was finite. */
static PyObject *run_job(const InstructionSet *set, const Job *job) {
    Status status;
    Py_BEGIN_ALLOW_THREADS
    status = set->run(job);
    Py_END_ALLOW_THREADS
    return status == NO_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(status == DONE);
}
