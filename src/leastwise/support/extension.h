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

/* An extension keeps no state, so it needs no global lock. */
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
