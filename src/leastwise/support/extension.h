/* What every C extension shares. Include it first, as "support/extension.h", and end with MODULE(_name, methods). */
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED /* free-threaded Python has no stable ABI */
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>

#include <float.h>

#if FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2 || defined(__FAST_MATH__)
#error "error-free sums need every operation rounded once, to a double"
#endif

/* An extension keeps no state that changes, so it needs no global lock. */
static PyModuleDef_Slot module_slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

#define MODULE(name, methods)                                                                                \
    static PyModuleDef definition = {                                                                        \
        .m_base = PyModuleDef_HEAD_INIT, .m_name = #name, .m_methods = methods, .m_slots = module_slots};    \
    PyMODINIT_FUNC PyInit_##name(void) { return PyModuleDef_Init(&definition); }

#if defined(__x86_64__)
#include <cpuid.h>

typedef enum { NO_FMA, AVX2, AVX512 } VectorLevel;

/* What the processor has and the system saves. __builtin_cpu_supports needs a library that Windows does not link. */
static inline VectorLevel find_vector_level(void) {
    unsigned a, b, c, d, saved;
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed || !__get_cpuid_count(7, 0, &a, &b, &c, &d))
        return NO_FMA;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!(b & bit_AVX2) || (saved & 0x06) != 0x06) return NO_FMA;
    return b & bit_AVX512F && (saved & 0xE0) == 0xE0 ? AVX512 : AVX2;
}

/* Remembered, since a virtual machine takes microseconds to answer. */
static inline VectorLevel vector_level(void) {
    static int known = -1;
    if (__atomic_load_n(&known, __ATOMIC_RELAXED) < 0) __atomic_store_n(&known, find_vector_level(), __ATOMIC_RELAXED);
    return __atomic_load_n(&known, __ATOMIC_RELAXED);
}
#endif
